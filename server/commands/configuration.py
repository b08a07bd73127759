"""From Hydra's plain values to typed settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import yaml
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, ValidationError

from common.errors import ConsiliumError
from common.models.predictors import NetworkModel
from common.models.published import read_published
from common.models.saved import SavedModel
from common.settings import NO_MODEL, WHOLE, Candidate, FeatureGroup, Link, PenaltyName, Settings, Update
from common.study import Study, load_study
from common.values import Value
from common.yamlfile import close_name, explain
from server.commands.command_line import CONF

_DEFAULT_MODEL, _DEFAULT_TEST_SHARE = "logistic", 0.2
_REGRESSIONS = ("glm", "cox")
_EVERY_VARIABLE = "all"
_OF_REGRESSIONS = ("formula", "imputation", "imputations")
_PLAIN: dict[str, float] = {"early_stopping": 30, "learning_rate": 0.1, "weight_decay": 0.01}
_GUIDED_NETWORK: dict[str, float] = {"early_stopping": 30, "learning_rate": 0.3}
_GUIDED_LINEAR: dict[str, float] = {"early_stopping": 0}


def validated[V: BaseModel](kind: type[V], values: Mapping[str, Any]) -> V:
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
    formula: str | None
    imputation: Literal["multiple", "mean"] | None
    imputations: Any
    bootstrap: Any
    compare: tuple[str, ...]
    baselines: tuple[Literal["local", "centralised"], ...]
    split: dict[str, Any]
    folds: Any
    saved_model: Path | None
    update: Update | None
    threshold: Any
    sensitivity: Any
    min_cell: Any
    explain: Any
    seed: Any
    wait_s: PositiveFloat = Field(le=10**6)
    out: Path

    def study_and_model(self) -> tuple[Study, SavedModel | None]:
        if self.saved_model is None:
            if self.update:
                raise ConsiliumError("update needs a model to update: saved_model=FOLDER, or a published model's file.")
            return load_study(self.study or "pte"), None
        if self.compare or self.baselines or self.folds or self.formula:
            raise ConsiliumError("saved_model gives the model, so leave out formula, compare, baselines and folds.")
        if self.saved_model.is_file() and self.saved_model.suffix != ".json":
            if not self.study:
                raise ConsiliumError("Say which study the published model is for: study=NAME, or study=FILE.")
            return (study := load_study(self.study)), read_published(self.saved_model, study)
        saved = SavedModel.read(self.saved_model)
        study = load_study(self.study) if self.study else saved.study
        if (study.features, study.kind) != (saved.study.features, saved.study.kind):
            other = "variables" if study.kind == saved.study.kind else "classes, horizons or unit for its outcome"
            raise ConsiliumError(
                f"The study {study.name} has other {other} than the model in {self.saved_model}. "
                "Leave out `study` to use the model's own."
            )
        return study, saved

    def _variant(self, entry: str, main: dict[str, Any]) -> dict[str, Any]:
        """`mlp/fedbn/discrete` is the main model with these parts exchanged, each at its defaults."""
        groups = {path.stem: group for group in ("model", "strategy") for path in (CONF / group).glob("*.yaml")}
        del groups[NO_MODEL]
        variant = dict(main)
        for word in entry.split("/"):
            if word not in groups and word in self._formulas():
                variant["formula"] = word
            elif word in get_args(FeatureGroup):
                variant |= {"features": word, "formula": _EVERY_VARIABLE}
            elif word in get_args(PenaltyName):
                kept = {"penalty": word, "link": variant["model"].get("link", "identity")}
                variant["model"] = _option("model", self.study_and_model()[0].kind.regression) | kept
            elif word in get_args(Link):
                variant["model"] = _option("model", "glm") | {"link": word}
            elif word in ("mean", "multiple"):
                variant["imputation"] = word
            elif word not in groups:
                known = [*groups, *get_args(FeatureGroup), *get_args(PenaltyName), *self._formulas()]
                raise ConsiliumError(
                    f"compare: {word!r} is no model, strategy, feature group, penalty or formula."
                    f"{close_name(word, known)}"
                )
            elif word != main[groups[word]]["name"]:
                variant[groups[word]] = _option(groups[word], word)
        if "rounds" not in variant["model"] and variant["strategy"] is main["strategy"]:
            variant["strategy"] = _option("strategy", "fedavg")
        if variant["model"]["name"] not in _REGRESSIONS and variant["imputation"] != main["imputation"]:
            raise ConsiliumError(f"compare: {entry!r} chooses an imputation, which only glm and cox have.")
        return variant

    def _formulas(self) -> list[str]:
        return [] if self.saved_model else list(load_study(self.study or "pte").formulas)

    def _for_regression(self, values: dict[str, Any]) -> dict[str, Any]:
        """Other models take every variable, and the mean for a missing value."""
        if values["model"].get("name") not in _REGRESSIONS:
            return {key: value for key, value in values.items() if key not in _OF_REGRESSIONS}
        known = self._formulas()
        if (formula := values["formula"] or next(iter(known), _EVERY_VARIABLE)) not in (*known, _EVERY_VARIABLE):
            hint = f"{close_name(formula, known)} It has {', '.join(known)}." if known else ""
            raise ConsiliumError(f"The study has no formula named {formula!r} under `formulas`.{hint}")
        return values | {
            "formula": formula if formula in known else None,
            "imputation": values["imputation"] or "multiple",
        }

    def _refitted(self, main: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """A regression keeps its terms. Another model is trained again, on its variables."""
        _, saved = self.study_and_model()
        name = self.model.get("name")
        if saved is None or self.update != "refit":
            if self.update and name != _DEFAULT_MODEL:
                raise ConsiliumError(f"update={self.update} keeps the saved model, so leave out model={name}.")
            return {}
        if isinstance(saved.model, NetworkModel):
            needed: str = saved.model.settings.name
        else:
            needed = saved.study.kind.regression if saved.model.kind == "linear" else saved.label.partition("/")[0]
        if name not in (needed, _DEFAULT_MODEL):
            raise ConsiliumError(f"update=refit fits this saved model again as model={needed}, and not as {name}.")
        model = main["model"] if name == needed else _option("model", needed)
        return {needed: main | {"model": model | ({"link": "log"} if saved.model.link == "log" else {})}}

    def settings(self, *, test_hospitals: bool) -> Settings:
        main = {key: getattr(self, key) for key in Candidate.model_fields}
        describes = self.model.get("name") == NO_MODEL
        if describes and (self.saved_model or self.compare or self.baselines or test_hospitals or self.top_k):
            raise ConsiliumError(
                "model=none describes all the patients, so leave out any other model, and test hospitals."
            )
        candidates = (
            {} if describes else self._refitted(main) if self.saved_model else {str(self.model.get("name")): main}
        )
        for entry in self.compare:
            if candidates.setdefault(entry, variant := self._variant(entry, main)) is not variant:
                raise ConsiliumError(f"compare: {entry!r} is in this run already.")
        if (self.formula or self.imputation == "multiple") and all(
            one["model"].get("name") not in _REGRESSIONS for one in candidates.values()
        ):
            raise ConsiliumError(
                "formula and imputation=multiple are for a regression that is fitted: add model=glm or cox."
            )
        split = dict(self.split)
        if split.get("test") is None:
            split["test"] = 0 if test_hospitals else _DEFAULT_TEST_SHARE
        passed_on = ("folds", "threshold", "sensitivity", "min_cell", "explain", "seed", "bootstrap", "update")
        values = {key: getattr(self, key) for key in passed_on} | {
            "candidates": {label: _candidate(self._for_regression(one)) for label, one in candidates.items()},
            "ranking": self.model if self.model.get("name") == "xgboost" else _option("model", "xgboost"),
            "local_baselines": "local" in self.baselines,
            "split": WHOLE if describes else split,
            "describes": describes,
        }
        return validated(Settings, values)


class ServerConfig(RunConfig):
    """conf/server.yaml"""

    baselines: tuple[Literal["local"], ...]
    network: Path
    hospitals: tuple[str, ...] | None
    test_hospitals: tuple[str, ...]
    approval_s: NonNegativeFloat = Field(le=10**7)
