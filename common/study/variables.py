"""What a study measures: its variables, its time series and its outcome."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from common.study.conditions import Condition
from common.study.features import Feature, Name
from common.yamlfile import YamlSection, close_name

MAX_LEVELS = 1_000
MAX_CLASSES = 100
MAX_WINDOWS = 100

T = TypeVar("T")
Summary = Literal["first", "last", "min", "max", "mean", "count"]
Censored = Literal["error", "limit", "half", "missing"]


def distinct(items: tuple[T, ...]) -> tuple[T, ...]:
    """The items, or a ValueError that names one that repeats."""
    if repeated := [item for item, times in Counter(items).items() if times > 1]:
        raise ValueError(f"{repeated[0]!r} is there twice.")
    return items


def _rising(ends: tuple[float, ...]) -> tuple[float, ...]:
    if not ends[0] < ends[1]:
        raise ValueError("write [low, high], with low below high.")
    return ends


Span = Annotated[tuple[float, float], AfterValidator(_rising)]
Summaries = Annotated[tuple[Summary, ...], Field(min_length=1), AfterValidator(distinct)]


class TimeSeries(YamlSection):
    """How measurements over time become features. Windows are in hours since admission."""

    windows: dict[Name, Span] = Field(min_length=1, max_length=MAX_WINDOWS)
    summaries: Summaries = ("first", "last", "min", "max", "mean", "count")
    same_time: Literal["mean", "first", "last", "error"] = "mean"
    max_count: int | None = Field(None, gt=0)


class Variable(YamlSection):
    """Something known about a patient: read from a column, worked out by a condition, or measured over time."""

    type: Literal["number", "flag", "category", "series"]
    column: Name | None = None
    unit: Annotated[str, StringConstraints(max_length=40, pattern=r"^\P{Cc}*$")] = ""
    range: Span | None = None
    levels: Annotated[tuple[Name, ...], Field(max_length=MAX_LEVELS), AfterValidator(distinct)] = ()
    when: Condition | None = None
    summaries: Summaries | None = None

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        suits = {"range": ("number", "series"), "levels": ("category",), "when": ("flag",), "summaries": ("series",)}
        for key, types in suits.items():
            if getattr(self, key) and self.type not in types:
                raise ValueError(f"`{key}` is for a {' or '.join(types)}, not a {self.type}.")
        if self.type == "category" and len(self.levels) < 2:
            raise ValueError("a category needs two `levels` or more.")
        if self.when and self.column:
            raise ValueError("give `when` or `column`, not both.")
        return self

    def features(self, name: str, series: TimeSeries | None) -> Iterator[Feature]:
        """The variable itself or, for a series, each summary of each window."""
        if self.type != "series":
            yield Feature(name, self.type, self.levels, self.range, self.unit, name)
            return
        if series is None:
            raise ValueError(f"{name!r} is a series, so the study needs `time_series` with its `windows`.")
        counts = (0.0, float(series.max_count)) if series.max_count else None
        for feature, _, summary in self.summarised(name, series):
            span, unit = (counts, "") if summary == "count" else (self.range, self.unit)
            yield Feature(feature, "number", (), span, unit, name)

    def summarised(self, name: str, series: TimeSeries) -> Iterator[tuple[str, str, Summary]]:
        """The name, window and summary of each feature of a series."""
        for window in series.windows:
            for summary in self.summaries or series.summaries:
                yield f"{name}_{summary}" + (f"_{window}" if len(series.windows) > 1 else ""), window, summary


class Outcome(YamlSection):
    """What is predicted: a column that holds the class, or a condition for each class but at most one."""

    classes: Annotated[tuple[Name, ...], Field(min_length=2, max_length=MAX_CLASSES), AfterValidator(distinct)]
    column: Name | None = None
    when: dict[Name, Condition] = Field(default_factory=dict)
    label: Name | None = None
    """In words, for the report."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.column) == bool(self.when):
            raise ValueError("give either `column`, or `when` with a condition for each class.")
        for name in self.when:
            if name not in self.classes:
                raise ValueError(f"{name!r} under `when` is not one of the classes.{close_name(name, self.classes)}")
        if self.when and len(self.when) < len(self.classes) - 1:
            raise ValueError("`when` may leave out only one class, which takes the patients who meet no condition.")
        return self
