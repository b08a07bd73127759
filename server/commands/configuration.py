"""From Hydra's plain values to typed settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import yaml
from pydantic import ConfigDict, Field, PositiveFloat, ValidationError

from common.errors import ConsiliumError
from common.models.saved import SavedModel
from common.settings import Candidate, FeatureGroup, Settings
from common.study import Study, load_study
from common.values import V, Value
from common.yamlfile import close_name, explain
from server.commands.command_line import CONF

_DEFAULT_TEST_SHARE = 0.2
_PLAIN: dict[str, float] = {"early_stopping": 30, "learning_rate": 0.1, "weight_decay": 0.01}
_GUIDED_NETWORK: dict[str, float] = {"early_stopping": 30, "learning_rate": 0.3}
_GUIDED_LINEAR: dict[str, float] = {"early_stopping": 0}


def validated(kind: type[V], values: Mapping[str, Any]) -> V:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise ConsiliumError(explain(error, "The command line", kind)) from None


def _option(group: str, name: str) -> dict[str, Any]:
    values = yaml.safe_load((CONF / group / f"{name}.yaml").read_bytes())
    bases = [_option(group, base) for base in values.pop("defaults", ()) if base != "_self_"]
    return {key: value for layer in (*bases, values) for key, value in layer.items()}


def _candidate(values: dict[str, Any]) -> Candidate:
    """Fills in the settings of a FedAvg model that conf/model leaves null, but for those that guided training finds."""
    model = dict(values["model"])
    if model.get("batch_norm", False) is None:
        model["batch_norm"] = values["strategy"].get("name") == "fedbn"
    if "rounds" in model:
        linear = model.get("name") == "logistic" and not model.get("batch_norm")
        defaults = _PLAIN if values["averaging"] == "plain" else _GUIDED_LINEAR if linear else _GUIDED_NETWORK
        model |= {key: value for key, value in defaults.items() if model.get(key) is None}
    return validated(Candidate, values | {"model": model})


class RunConfig(Value):
    """conf/run.yaml. What `Settings` checks is loosely typed here."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    study: str | None
    model: dict[str, Any]
    strategy: dict[str, Any]
    features: Any
    top_k: Any
    averaging: Any
    preprocess: Any
    compare: tuple[str, ...]
    baselines: tuple[Literal["local", "centralised"], ...]
    split: dict[str, Any]
    folds: Any
    saved_model: Path | None
    threshold: Any
    sensitivity: Any
    min_cell: Any
    explain: Any
    seed: Any
    wait_s: PositiveFloat = Field(le=10**6)
    out: Path

    def study_and_model(self) -> tuple[Study, SavedModel | None]:
        if self.saved_model is None:
            return load_study(self.study or "pte"), None
        if self.compare or self.baselines or self.folds:
            raise ConsiliumError("saved_model is judged without training, so leave out compare, baselines and folds.")
        saved = SavedModel.read(self.saved_model)
        study = load_study(self.study) if self.study else saved.study
        if (study.features, study.classes) != (saved.study.features, saved.study.classes):
            raise ConsiliumError(
                f"The study {study.name} has other variables or classes than the model in {self.saved_model}. "
                "Leave out `study` to use the model's own."
            )
        return study, saved

    def _variant(self, entry: str, main: dict[str, Any]) -> dict[str, Any]:
        """`mlp/fedbn/discrete` is the main model with these parts exchanged, each at its defaults."""
        groups = {path.stem: group for group in ("model", "strategy") for path in (CONF / group).glob("*.yaml")}
        variant = dict(main)
        for word in entry.split("/"):
            if word in get_args(FeatureGroup):
                variant["features"] = word
            elif word not in groups:
                known = [*groups, *get_args(FeatureGroup)]
                raise ConsiliumError(
                    f"compare: {word!r} is no model, strategy or feature group.{close_name(word, known)}"
                )
            elif word != main[groups[word]]["name"]:
                variant[groups[word]] = _option(groups[word], word)
        if "rounds" not in variant["model"] and variant["strategy"] is main["strategy"]:
            variant["strategy"] = _option("strategy", "fedavg")
        return variant

    def settings(self, *, test_hospitals: bool) -> Settings:
        main = {
            key: getattr(self, key) for key in ("model", "strategy", "features", "top_k", "averaging", "preprocess")
        }
        candidates = {str(self.model.get("name")): main}
        for entry in self.compare:
            if candidates.setdefault(entry, variant := self._variant(entry, main)) is not variant:
                raise ConsiliumError(f"compare: {entry!r} is in this run already.")
        split = dict(self.split)
        if split.get("test") is None:
            split["test"] = 0 if test_hospitals else _DEFAULT_TEST_SHARE
        passed_on = ("folds", "threshold", "sensitivity", "min_cell", "explain", "seed")
        values = {key: getattr(self, key) for key in passed_on} | {
            "candidates": {} if self.saved_model else {label: _candidate(one) for label, one in candidates.items()},
            "ranking": self.model if self.model.get("name") == "xgboost" else _option("model", "xgboost"),
            "local_baselines": "local" in self.baselines,
            "split": split,
        }
        return validated(Settings, values)


class ServerConfig(RunConfig):
    """conf/server.yaml"""

    baselines: tuple[Literal["local"], ...]
    network: Path
    hospitals: tuple[str, ...] | None
    test_hospitals: tuple[str, ...]
