"""Cross-validation as it may be shown."""

import statistics
from collections.abc import Callable, Mapping

from common.analysis.cross_validation import FoldOutcome
from common.errors import NoFit
from server.publication.performance import performance
from server.results import FOLD_MEASURES, CrossValidation, FoldResult


def _fold(measured: FoldOutcome, min_cell: int) -> FoldResult:
    """Rounded, and with no counts or intervals: those of the folds and of the parts could be subtracted."""
    if measured is None:
        return FoldResult()
    if isinstance(measured, NoFit):
        return FoldResult(problem=str(measured))
    found = performance(measured, min_cell, brief=True)
    values = {name: getattr(found, name) for name in FOLD_MEASURES}
    shown = {name: None if value is None else round(value, 4) for name, value in values.items()}
    return FoldResult(**shown, empty=found.n == 0)


def _across(results: list[FoldResult], statistic: Callable[[list[float]], float]) -> FoldResult:
    known = {
        name: [value for result in results if (value := getattr(result, name)) is not None] for name in FOLD_MEASURES
    }
    return FoldResult(**{name: statistic(values) if len(values) > 1 else None for name, values in known.items()})


def cross_validation(folds: Mapping[str, FoldOutcome], min_cell: int) -> CrossValidation | None:
    if not folds:
        return None
    results = {label: _fold(measured, min_cell) for label, measured in folds.items()}
    listed = list(results.values())
    return CrossValidation(folds=results, mean=_across(listed, statistics.mean), sd=_across(listed, statistics.stdev))
