"""The study: what is predicted, for whom and from what. It comes from another party, so it is only ever data."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib import resources
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, StringConstraints, field_validator, model_validator

from common import formats
from common.errors import ConsiliumError
from common.study.code_sets import CodeSet, Index
from common.study.conditions import Condition
from common.study.features import Column, Feature, Name
from common.study.formulas import Formula, FormulaText, parse
from common.study.outcome_kinds import OutcomeKind, outcome_kind
from common.study.outcome_numbers import NumberOutcome
from common.study.outcome_survival import ENDINGS, Survival
from common.study.scores import Score
from common.study.timing import timing_faults
from common.study.variables import Censored, Outcome, TimeSeries, Variable
from common.yamlfile import MAX_BYTES, MAX_DEPTH, YamlSection, close_name, read_yaml

FORMAT = formats.STUDY.version
MAX_VARIABLES = 5_000
MAX_FEATURES = 20_000
MAX_RULES = 200
MAX_FORMULAS = 20

REPEATED = "repeated row"
UNMATCHED = "no match in a joined table"
NO_OUTCOME = "outcome unknown"
LATER_STAY = "not the first stay"


class Study(YamlSection):
    """docs/study-file.md describes each key."""

    format: int = FORMAT
    name: Annotated[str, StringConstraints(max_length=100, pattern=r"^\w[\w .,()-]*$")]
    description: Annotated[str, StringConstraints(max_length=10_000, pattern=r"^[\P{Cc}\n\t]*$")] = ""
    synthetic: bool = False
    id: Name | None = None
    site: Name | None = None
    outcome: Outcome
    variables: dict[Name, Variable] = Field(min_length=1, max_length=MAX_VARIABLES)
    auxiliary: dict[Name, Variable] = Field(default_factory=dict, max_length=MAX_VARIABLES)
    time_series: TimeSeries | None = None
    code_sets: dict[Name, CodeSet] = Field(default_factory=dict, max_length=MAX_VARIABLES)
    index: Index | None = None
    predicted_at: float = Field(0, ge=0)
    """Hours after the index."""
    include: dict[Name, Condition] = Field(default_factory=dict, max_length=MAX_RULES)
    exclude: dict[Name, Condition] = Field(default_factory=dict, max_length=MAX_RULES)
    stays: Literal["all", "first"] | None = None
    censored: Censored = "error"
    formulas: dict[Name, FormulaText] = Field(default_factory=dict, max_length=MAX_FORMULAS)
    max_missing: float = Field(1.0, ge=0, le=1)
    scores: dict[Name, Score] = Field(default_factory=dict, max_length=MAX_RULES)
    subgroups: dict[Name, Condition] = Field(default_factory=dict, max_length=MAX_RULES)
    example: dict[str, JsonValue] = Field(default_factory=dict)

    @property
    def classes(self) -> tuple[str, ...]:
        """With two, the last is the event. For a time to an event, they say how follow-up ended."""
        return self.kind.classes

    @cached_property
    def kind(self) -> OutcomeKind:
        if self.outcome.type == "number":
            return NumberOutcome((str(self.outcome.column),), self.outcome.unit)
        if not (time := self.outcome.time):
            return outcome_kind(self.outcome.classes)
        causes = max(len(self.all_variables[str(self.outcome.event)].levels) - 1, 1) + len(self.outcome.competing)
        unit = self.outcome.unit or self.all_variables[time].unit
        return Survival(ENDINGS[: 1 + min(causes, 2)], tuple(sorted(self.outcome.horizons)), unit)

    @cached_property
    def all_variables(self) -> dict[str, Variable]:
        """The auxiliary variables, which no model sees, and then the others."""
        return self.outcome.followed | self.auxiliary | self.variables

    @cached_property
    def all_features(self) -> dict[str, Feature]:
        """All that a condition on a hospital's rows may name."""
        found: dict[str, Feature] = {}
        each = (f for name, variable in self.all_variables.items() for f in variable.features(name, self.time_series))
        for feature in islice(each, MAX_FEATURES + 1):
            if found.setdefault(feature.name, feature) is not feature:
                raise ValueError(f"two features are named {feature.name!r}. Rename a variable.")
        if len(found) > MAX_FEATURES:
            raise ValueError(f"the variables make more than the limit of {MAX_FEATURES:,} features.")
        return found

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """What models are trained on, in the file's order."""
        return tuple(feature for feature in self.all_features.values() if feature.variable in self.variables)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The features, with each category coded one-hot. Pooled moments are in this order."""
        columns: list[Column] = []
        for index, feature in enumerate(self.features):
            if feature.kind == "category":
                columns += [Column(f"{feature.name}={name}", index, k, False) for k, name in enumerate(feature.levels)]
            else:
                columns.append(Column(feature.name, index, None, feature.kind == "number"))
        return tuple(columns)

    @cached_property
    def first_columns(self) -> tuple[int, ...]:
        """For each feature, where in `columns` its own begin."""
        return tuple(place for place, column in enumerate(self.columns) if not column.level)

    @property
    def is_timed(self) -> bool:
        """Whether it says when the prediction is made, as a study with coded events always does."""
        return bool(
            self.index or self.predicted_at or any(one.event_set or one.codes for one in self.all_variables.values())
        )

    def with_sources(self, names: Iterable[str]) -> set[str]:
        """These variables, and all that they are worked out from."""
        needed = set(names)
        for name, variable in reversed(self.all_variables.items()):
            if name in needed and variable.when:
                needed |= {self.all_features[feature].variable for feature in variable.when.names}
        return needed

    def parsed(self, text: str) -> Formula:
        """A mistake is a ValueError."""
        formula = parse(text, self.features)
        if formula.offsets and self.kind.equations > 1:
            raise ValueError("an offset adds to one log-odds or hazard, so it needs two classes, or one kind of event.")
        if formula.strata is not None and not self.outcome.time:
            raise ValueError("strata have their own baseline hazards, so they need an outcome with `type: survival`.")
        return formula

    def formula(self, name: str) -> Formula:
        return self.parsed(self.formulas[name])

    @property
    def exclusion_reasons(self) -> tuple[str, ...]:
        """Every reason to leave a row out, in the order applied. A row counts under the first that fits."""
        unmet = (f"not {rule}" for rule in self.include)
        return (REPEATED, UNMATCHED, *unmet, *self.exclude, NO_OUTCOME, LATER_STAY)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the content. Comments, layout, the outcome's label and defaults written out do not change it."""
        # `stays: all` keeps the same patients as no `stays` does, so approvals that were given for either still hold.
        without: dict[str, Any] = {"outcome": {"label"}} | ({"stays": True} if self.stays == "all" else {})
        content = self.model_dump(mode="json", exclude_defaults=True, exclude=without)
        return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()

    @model_validator(mode="before")
    @classmethod
    def _is_within_limits(cls, data: Any) -> Any:
        """A study that arrives over the network has not been through the limits on a file."""
        size, level = 0, [data]
        for _ in range(MAX_DEPTH + 1):
            below: list[Any] = []
            for value in level:
                size += max(1, len(value)) if isinstance(value, str | dict | list | tuple) else 1
                if size > 2 * MAX_BYTES:
                    raise ValueError(f"the study is larger than the limit of {MAX_BYTES:,} bytes.")
                if isinstance(value, dict | list | tuple):
                    below += [*value, *value.values()] if isinstance(value, dict) else value
            level = below
        if level:
            raise ValueError(f"the study is nested deeper than the limit of {MAX_DEPTH} levels.")
        return data

    @field_validator("format")
    @classmethod
    def _is_a_known_format(cls, number: int) -> int:
        if number != FORMAT:
            raise ValueError(f"this version of Consilium reads format {FORMAT}, not {number}.")
        return number

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if faults := list(islice(self._faults(), 50)):
            raise ValueError("\n".join(faults))
        return self

    def _faults(self) -> Iterator[str]:
        for name, variable in self.variables.items():
            if name in self.auxiliary:
                yield f"{name!r} is under both `variables` and `auxiliary`."
            is_named_so = self.outcome.type == "number" and name == self.outcome.column
            if is_named_so or (variable.column or name).casefold() == (self.outcome.column or "").casefold():
                yield f"variables.{name}: this is the outcome's column, so it cannot be a variable too."
        yield from self._follow_up_faults()
        if self.outcome.column in self.auxiliary:
            yield f"auxiliary.{self.outcome.column}: the outcome's column has this name. Rename the variable."
        if len(set(self.exclusion_reasons)) < len(self.exclusion_reasons):
            yield f"two reasons for exclusion have one name: {', '.join(self.exclusion_reasons)}."
        if self.stays == "first" and self.id is None:
            yield "`stays: first` needs `id`, to tell which stays are one person's."
        for key, rule, features in self._rules():
            try:
                rule.check(features)
            except ValueError as error:
                yield f"{key}: {error}"
        yield from timing_faults(self)
        for name in self.formulas:
            try:
                self.formula(name)
            except ValueError as error:
                yield f"formulas.{name}: {error}"

    def _follow_up_faults(self) -> Iterator[str]:
        outcome, columns = self.outcome, {(one.column or name).casefold() for name, one in self.variables.items()}
        for name, implied in outcome.followed.items() if outcome.time else ():
            variable = self.all_variables[name]
            needed = "category" if name == outcome.event and outcome.cause else implied.type
            is_predictor = name in self.variables or (variable.column or name).casefold() in columns
            if name != outcome.entry and is_predictor:
                yield f"variables: {name!r} is part of the outcome, so it cannot be a variable too."
            elif variable.type != needed:
                hint = " For a category, give `censored` and `cause`." * (variable.type == "category")
                yield f"outcome: {name!r} must be a {needed} under `auxiliary`.{hint}"
            for level in (outcome.censored, outcome.cause) if needed == "category" and variable.levels else ():
                if level not in variable.levels:
                    yield f"outcome: {level!r} is not a level of {name!r}.{close_name(str(level), variable.levels)}"

    def _rules(self) -> Iterator[tuple[str, Condition | Score, dict[str, Feature]]]:
        """Each condition and score, with the features that it may name."""
        derived = {name: variable.when for name, variable in self.all_variables.items() if variable.when}
        so_far = {name: feature for name, feature in self.all_features.items() if name not in derived}
        for name, condition in derived.items():
            yield f"{'variables' if name in self.variables else 'auxiliary'}.{name}.when", condition, so_far
            so_far[name] = self.all_features[name]
        for key, rules in (("outcome.when", self.outcome.when), ("include", self.include), ("exclude", self.exclude)):
            yield from ((f"{key}.{name}", rule, self.all_features) for name, rule in rules.items())
        modelled = {feature.name: feature for feature in self.features}
        yield from ((f"scores.{name}", score, modelled) for name, score in self.scores.items())
        yield from ((f"subgroups.{name}", group, modelled) for name, group in self.subgroups.items())


def bundled_studies() -> list[str]:
    """The names of the studies that come with Consilium."""
    files = (resources.files("conf") / "studies").iterdir()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


def load_study(name_or_path: str | Path) -> Study:
    """A bundled study by its name, or the study in a file."""
    bundled = bundled_studies()
    if isinstance(name_or_path, str) and name_or_path in bundled:
        with resources.as_file(resources.files("conf") / "studies" / f"{name_or_path}.yaml") as path:
            return read_yaml(path, Study)
    path = Path(name_or_path).expanduser()
    if not path.is_file():
        raise ConsiliumError(
            f"There is no study file {str(name_or_path)!r}, and no bundled study of that name."
            f"{close_name(path.stem, bundled)} The bundled studies are {', '.join(bundled)}."
        )
    return read_yaml(path, Study, formats.STUDY)
