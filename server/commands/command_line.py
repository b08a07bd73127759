"""Hydra's command line, with paths and names taken as they are typed and mistakes explained in one message."""

import json
import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

import conf
from common.errors import ConsiliumError

CONF = Path(conf.__file__).parent
_NEVER_NULL_KEYS = ("out", "network", "hydra.sweep.dir")
_TEXT_KEYS = (*_NEVER_NULL_KEYS, "study", "data", "saved_model", "split.column", "formula")
_NAME_LIST_KEYS = ("hospitals", "test_hospitals")


def is_sweep(arguments: Sequence[str]) -> bool:
    return "-m" in arguments or "--multirun" in arguments


def _without_interpolation(text: str) -> str:
    """OmegaConf takes `\\${` for `${`, and halves any other backslashes before it."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _literal(text: str) -> str:
    return QuotedString(_without_interpolation(text), Quote.single).with_quotes()


def _quoted(argument: str, *, sweep: bool) -> str:
    """Hydra's grammar has no room for `export (1).csv`, reads `007` and `1e3` as numbers, and expands `${b}`."""
    typed_key, _, value = argument.partition("=")
    key = typed_key.lstrip("+")
    if key in _NAME_LIST_KEYS and value.startswith("[") and value.endswith("]"):
        names = (name.strip().strip("'\"") for name in value[1:-1].split(","))
        return f"{typed_key}=[{','.join(_literal(name) for name in names if name)}]"
    if key not in _TEXT_KEYS or not value:
        return argument
    if value[0] in "'\"":
        return f"{typed_key}={_without_interpolation(value)}"
    texts = value.split(",") if sweep and key not in _NEVER_NULL_KEYS else [value]
    nullable = key not in _NEVER_NULL_KEYS
    return f"{typed_key}={','.join(text if nullable and text == 'null' else _literal(text) for text in texts)}"


def argument_for(key: str, value: Any) -> str:
    """What would be typed for this value. Text stays text."""
    if isinstance(value, list):
        items = (str(one) if key in _NAME_LIST_KEYS else argument_for("", one)[1:] for one in value)
        return f"{key}=[{','.join(items)}]"
    if not isinstance(value, str):
        return f"{key}={json.dumps(value)}"
    return f"{key}={QuotedString(value, Quote.single).with_quotes() if key in _TEXT_KEYS else _literal(value)}"


def _plain(config: DictConfig) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(config, resolve=True)
    return dict(values)


def compose(name: str, overrides: Sequence[str]) -> dict[str, Any]:
    """The settings that these arguments would give on the command line."""
    with _explaining(name, overrides), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return _plain(hydra.compose(name, [_quoted(argument, sweep=False) for argument in overrides]))


def _explain(error: Exception, name: str, arguments: Sequence[str]) -> str:
    from common.yamlfile import close_name

    if isinstance(error, MissingConfigException) and error.options:
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        return f"There is no {group} {choice!r}.{close_name(choice, error.options)} Choose {', '.join(error.options)}."
    first = str(error).strip().splitlines()[0]
    if isinstance(error, OverrideParseException):
        return f"""Cannot read {error.override!r}. Write KEY=VALUE, and quote odd text twice: "KEY='a (b)'"."""
    if isinstance(error, ConfigCompositionException) and first.startswith("Could not override"):
        key = first.split("'")[1]
        groups = [argument for argument in arguments if (CONF / f"{argument.replace('=', '/')}.yaml").is_file()]
        known = []
        for top, value in compose(name, groups).items():
            known += [top, *(f"{top}.{inner}" for inner in value)] if isinstance(value, dict) else [top]
        return f"There is no setting {key!r} in this run.{close_name(key, known)} --help lists them."
    return str(error).strip()


@contextmanager
def _explaining(name: str, arguments: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise ConsiliumError(_explain(error, name, arguments)) from None


def launch(name: str, task: Callable[[dict[str, Any]], Any]) -> None:
    """Runs the task on the command line's settings, as plain values."""
    sys.argv[1:] = [_quoted(argument, sweep=is_sweep(sys.argv)) for argument in sys.argv[1:]]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Errors come back here, and Hydra prints no traceback of its own.
    # Hydra 1.3 gives an option a help that is no string, which argparse's check of help texts refuses.
    ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    with _explaining(name, sys.argv[1:]):
        if is_sweep(sys.argv):
            hydra.main(str(CONF), name, version_base="1.3")(lambda config: task(_plain(config)))()
        else:
            # A single run starts once Hydra is done, which would otherwise put a line of its own before each error.
            composed: list[dict[str, Any]] = []
            hydra.main(str(CONF), name, version_base="1.3")(lambda config: composed.append(_plain(config)))()
            for config in composed:
                task(config)
