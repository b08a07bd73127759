"""What a study measures: its variables, its time series and its outcome."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, StringConstraints, model_validator

from common.study.conditions import Condition
from common.study.features import Feature, Name
from common.yamlfile import YamlSection, close_name

MAX_LEVELS = 1_000
MAX_CLASSES = 100
MAX_WINDOWS = 100
MAX_HORIZONS = MAX_EVENTS = 10

Summary = Literal["first", "last", "min", "max", "mean", "count"]
Unit = Annotated[str, StringConstraints(max_length=40, pattern=r"^\P{Cc}*$")]
_OUTCOME_KEYS = {
    "classes": (("classes",), ("column", "when")),
    "survival": (("time", "event", "horizons"), ("entry", "censored", "cause", "also", "competing", "until", "unit")),
    "number": (("column",), ("unit", "range", "cap")),
}
"""By type: those that it needs, and those that it may have."""
Censored = Literal["error", "limit", "half", "missing"]


def distinct[T](items: tuple[T, ...]) -> tuple[T, ...]:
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
    unit: Unit = ""
    range: Span | None = None
    levels: Annotated[tuple[Name, ...], Field(max_length=MAX_LEVELS), AfterValidator(distinct)] = ()
    when: Condition | None = None
    summaries: Summaries | None = None
    cap: float | None = None
    """A larger value counts as this one."""
    any: Name | None = None
    count: Name | None = None
    time_to: Name | None = None
    days: tuple[int, int] | None = None
    """Those three name a code set, and this is their window about the index. With none, it is all the past."""
    codes: Name | None = None
    """The code set of a series."""

    @property
    def event_set(self) -> str | None:
        return self.any or self.count or self.time_to

    @property
    def from_events(self) -> str | None:
        """In words."""
        what = "any" if self.any else "the number of" if self.count else "the time to the first"
        window = "on days {} to {}".format(*self.days) if self.days else "before the prediction"
        return self.event_set and f"{what} {self.event_set} {window}"

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        suits = {"range": ("number", "series"), "levels": ("category",), "when": ("flag",), "summaries": ("series",)}
        suits |= {"any": ("flag",), "codes": ("series",)} | dict.fromkeys(("cap", "count", "time_to"), ("number",))
        for key, types in suits.items():
            if getattr(self, key) not in (None, ()) and self.type not in types:
                raise ValueError(f"`{key}` is for a {' or '.join(types)}, not a {self.type}.")
        if self.type == "category" and len(self.levels) < 2:
            raise ValueError("a category needs two `levels` or more.")
        if self.when and self.column:
            raise ValueError("give `when` or `column`, not both.")
        if (self.when and self.any) or (self.count and self.time_to):
            raise ValueError("give only one of `when`, `any`, `count` and `time_to`.")
        if self.days and not (self.event_set and -100_000 <= self.days[0] <= self.days[1] <= 100_000):
            raise ValueError("`days` is [first, last] within 100,000 of the index, for `any`, `count` or `time_to`.")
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
    """What is predicted: a class, from a column or from conditions; the time to an event; or a number."""

    type: Literal["classes", "survival", "number"] = "classes"
    classes: Annotated[tuple[Name, ...], Field(max_length=MAX_CLASSES), AfterValidator(distinct)] = ()
    column: Name | None = None
    when: dict[Name, Condition] = Field(default_factory=dict)
    label: Name | None = None
    """In words, for the report."""
    time: Name | None = None
    event: Name | None = None
    entry: Name | None = None
    horizons: Annotated[tuple[PositiveFloat, ...], Field(max_length=MAX_HORIZONS), AfterValidator(distinct)] = ()
    censored: Name | None = None
    cause: Name | None = None
    also: dict[Name, Name] = Field(default_factory=dict, max_length=MAX_EVENTS)
    competing: dict[Name, Name] = Field(default_factory=dict, max_length=MAX_EVENTS)
    """Both are flags, each with its own time. Follow-up ends with the first event."""
    until: PositiveFloat | None = None
    unit: Unit = ""
    range: Span | None = None
    cap: float | None = None

    @property
    def followed(self) -> dict[str, Variable]:
        """The variables that it is read from, as they are unless the study declares them."""
        if self.type == "number":
            return {str(self.column): Variable(type="number", unit=self.unit, range=self.range, cap=self.cap)}
        events = {self.event: self.time} | self.also | self.competing
        types = dict.fromkeys([*events.values(), self.entry], "number") | dict.fromkeys(events, "flag")
        return {name: Variable(type=kind) for name, kind in types.items() if name}

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        needed, allowed = _OUTCOME_KEYS[self.type]
        for key in sorted(type(self).model_fields.keys() - {"type", "label", *needed, *allowed}):
            if getattr(self, key):
                owner = next(name for name, (own, more) in _OUTCOME_KEYS.items() if key in (*own, *more))
                raise ValueError(f"`{key}` is for an outcome with `type: {owner}`.")
        if lacking := [key for key in needed if not getattr(self, key)]:
            raise ValueError(f"an outcome of the type {self.type} needs `{lacking[0]}`.")
        return self

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.type != "classes":
            return self
        if not self.classes[1:]:
            raise ValueError("give two `classes` or more.")
        if bool(self.column) == bool(self.when):
            raise ValueError("give either `column`, or `when` with a condition for each class.")
        for name in self.when:
            if name not in self.classes:
                raise ValueError(f"{name!r} under `when` is not one of the classes.{close_name(name, self.classes)}")
        if self.when and len(self.when) < len(self.classes) - 1:
            raise ValueError("`when` may leave out only one class, which takes the patients who meet no condition.")
        return self

    @model_validator(mode="after")
    def _follow_up_is_sound(self) -> Self:
        times = {self.time, *self.also.values(), *self.competing.values()}
        names = [name for name in (*times, self.event, *self.also, *self.competing, self.entry) if name]
        if len(set(names)) < len(names):
            raise ValueError("the times, the events and `entry` must be different columns.")
        if bool(self.censored) != bool(self.cause) or (self.cause and self.cause == self.censored):
            raise ValueError("for competing risks, give both `censored` and `cause`, as two levels of `event`.")
        if self.until and max(self.horizons) > self.until:
            raise ValueError(f"the horizon {max(self.horizons):g} is past `until`, where follow-up is cut off.")
        return self
