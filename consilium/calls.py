"""`simulate`, `coordinate` and `check`: the commands, with keywords for their settings."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from client.commands.check import check_site, show
from client.data.findings import Findings
from client.data.load import load_example
from client.site import SiteFile
from common.errors import ConsiliumError
from common.study import load_study
from common.yamlfile import yaml_text
from consilium.guest import beside_any_hydra, beside_any_loop, one_torch_thread, showing_the_log
from consilium.runs import Run
from server.commands.command_line import argument_for, compose
from server.commands.configuration import ServerConfig, validated

type Place = str | os.PathLike[str]
type StudyGiven = Place | Mapping[str, Any]


def _plain(value: Any) -> Any:
    """Without numpy's and pathlib's own types."""

    def simpler(one: Any) -> Any:
        if isinstance(one, os.PathLike):
            return os.fspath(one)
        if isinstance(one, Mapping):
            return dict(one)
        if not hasattr(one, "tolist"):
            raise ConsiliumError(f"A {type(one).__name__} cannot be a setting, or part of a study.")
        return one.tolist()

    return json.loads(json.dumps(value, default=simpler))


def _arguments(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """`model={"name": "xgboost", "trees": 50}` is `model=xgboost model.trees=50`."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _arguments(value, f"{prefix}{key}.")
        else:
            yield argument_for(f"{prefix}{key}".removesuffix(".name"), value)


@contextmanager
def _scratch(study: StudyGiven | None) -> Iterator[tuple[Path, str | None]]:
    """A passing folder, and the study as a command would be given it."""
    with TemporaryDirectory(prefix="consilium-") as name:
        if isinstance(study, Mapping):
            (path := Path(name, "study.yaml")).write_text(yaml_text(_plain(study)), encoding="utf-8")
            try:
                load_study(path)
            except ConsiliumError as error:
                raise ConsiliumError(str(error).replace(str(path), "The study")) from None
            study = path
        yield Path(name), None if study is None else os.fspath(study)


def _composed(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    with beside_any_hydra():
        return compose(name, list(_arguments(_plain(settings))))


def simulate(
    data: pd.DataFrame | Place | None = None,
    study: StudyGiven | None = None,
    *,
    out: Place | None = None,
    **settings: Any,
) -> Run:
    """A whole network on this machine, as `python -m simulation` runs it. Files are kept only in `out`."""
    from simulation import simulate as command

    is_frame = isinstance(data, pd.DataFrame)
    with _scratch(study) as (scratch, named), one_torch_thread(), beside_any_loop():
        given = {"study": named, "data": "a DataFrame" if is_frame else data, "out": out or scratch / "run"}
        values = _composed("simulation", given | settings)
        runtime = values["runtime"] or ("processes" if values["rtt_ms"] else "inline")
        config = validated(command.SimulationConfig, values | {"runtime": runtime})
        patients = None
        if is_frame and (named or config.saved_model):
            patients = load_example(config.study_and_model()[0], data, split_column=config.split["column"])
        command.simulate(config, patients=patients)
        return Run.read(config.out)


def coordinate(study: StudyGiven | None = None, *, out: Place, **settings: Any) -> Run:
    """A run of a real network, as `python -m server` makes it. It can be resumed from `out`."""
    from server.commands.serving import serve

    with _scratch(study) as (_, named), one_torch_thread(), beside_any_loop(), showing_the_log():
        serve(config := validated(ServerConfig, _composed("server", {"study": named, "out": out} | settings)))
        return Run.read(config.out)


def check(
    data: pd.DataFrame | Place | None = None, study: StudyGiven | None = None, *, site: Place | None = None
) -> pd.DataFrame:
    """Prints what the study makes of the data, or of a hospital's folder, and returns each patient's features."""
    with _scratch(study) as (_, named):
        if site is not None and data is None:
            wanted = load_study(named) if named else SiteFile.read(Path(site)).own_study(Path(site))
            patients = check_site(Path(site), wanted)
        elif site is None and data is not None and named:
            wanted, findings = load_study(named), Findings()
            patients = load_example(wanted, data if isinstance(data, pd.DataFrame) else Path(data), findings=findings)
            show(wanted, patients, findings)
        else:
            raise ConsiliumError("Give either `data` and `study`, or a hospital's folder as `site`.")
    columns = {
        one.name: pd.Categorical.from_codes(pd.Series(values).fillna(-1).astype(int), one.levels)
        if one.levels
        else values
        for one, values in zip(wanted.features, patients.values.T, strict=True)
    }
    return pd.DataFrame(columns, pd.Index(patients.ids, name=wanted.id or "row"))
