"""What a report must say and show of any kind of outcome."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar

from server.report.canvas import Plot
from server.report.lines import Panel
from server.report.measures import judged_patients
from server.report.page import Block
from server.report.rows import ForestRow
from server.results import ByHospital, Performance, Results

SUMMARY = "Random-effects summary"


class Wording(ABC):
    headline: ClassVar[dict[str, str]]
    """Measures, by their titles."""
    compared: ClassVar[tuple[str, ...]]
    """Measures, for the table of every predictor."""
    comparison_note: ClassVar[str] = ""
    sweep_note: ClassVar[str] = ""
    predicts: ClassVar[str]

    def __init__(self, results: Results) -> None:
        self._results, self._classes = results, results.study.classes
        self._judged, self._patients = results.metrics[results.judged_on], judged_patients(results)

    @abstractmethod
    def findings(self) -> Iterator[str]:
        """The summary's sentences."""

    @abstractmethod
    def methods(self) -> Iterator[str]:
        """How predictions were judged."""

    @abstractmethod
    def performance_blocks(self) -> list[Block | None]: ...

    @abstractmethod
    def calibration_panels(self, predictors: Mapping[str, Performance]) -> list[Panel]: ...

    @abstractmethod
    def comparison_blocks(self, predictors: Mapping[str, Performance]) -> list[Block | None]: ...

    @abstractmethod
    def forests(
        self, name: str, slices: Mapping[str, Performance], pooled: ByHospital | None
    ) -> Iterator[Plot | None]: ...

    def title_for(self, title: str, outcome: str) -> str:
        return title


def forest_rows(key: str, slices: Mapping[str, Performance], pooled: ByHospital | None) -> dict[str, ForestRow]:
    """Of a measure that is not by class."""
    rows = {
        name: ForestRow(getattr(one, key), one.intervals[key]) for name, one in slices.items() if key in one.intervals
    }
    if pooled and (summary := pooled.others.get(key)):
        rows[SUMMARY] = ForestRow(summary.estimate, summary.interval, pooled=True)
    return rows
