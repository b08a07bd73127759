"""How the outcome is spread, where it is a number; and the same of the time followed."""

from typing import NamedTuple

import numpy as np

from common.analysis.federation import Federation
from common.analysis.moments import Spread
from common.analysis.quantiles import Cells, find_cells
from common.errors import NoFit
from common.models.numbers import Scaling
from common.parts import Part
from common.protocol.questions.numbers import OutcomeMoments
from common.protocol.questions.preparation import CountBelow, OutcomeValues
from common.study.outcome_numbers import NumberOutcome

_BINS = 256


class OutcomeSpread(NamedTuple):
    spread: Spread
    cells: Cells

    @property
    def scaling(self) -> Scaling:
        return standardising(self.spread)


def standardising(spread: Spread) -> Scaling:
    if not spread.deviation[0]:
        raise NoFit("The outcome is the same for all the patients, so there is nothing to predict.")
    return Scaling(centre=spread.mean[0], unit=spread.deviation[0])


def outcome_moments(federation: Federation, parts: tuple[Part, ...], centre: float) -> Spread:
    return Spread.of(federation.total(OutcomeMoments(parts=parts, centre=centre)), np.array([centre]))


def has_negative_outcomes(federation: Federation, part: Part) -> bool:
    return bool(federation.total(CountBelow(series=OutcomeValues(parts=(part,)), cuts=(np.zeros(1),))).below.any())


def _require_no_lone_outlier(cells: Cells, min_cell: int) -> None:
    """Every gradient would be those patients' rows, and every error their own."""
    squares = np.square(cells.values() - cells.quantile(0.5))
    order = np.argsort(-squares, kind="stable")
    farthest = np.diff(np.minimum(np.cumsum(cells.patients[order]), min_cell - 1), prepend=0)
    if (squares[order] * farthest).sum() > 0.9 * (squares * cells.patients).sum():
        raise NoFit(
            f"Fewer than {min_cell} patients (min_cell) have nine tenths of the outcome's variance, so the model would "
            "be theirs. If their values are mistakes, give the outcome a `range`. If not, give it a `cap`."
        )


def outcome_spread(federation: Federation, parts: tuple[Part, ...]) -> OutcomeSpread | None:
    if federation.study.outcome.type == "classes":
        return None
    (cells,) = find_cells(federation, OutcomeValues(parts=parts), 1, _BINS)
    if isinstance(federation.study.kind, NumberOutcome):
        _require_no_lone_outlier(cells, federation.settings.min_cell)
    return OutcomeSpread(outcome_moments(federation, parts, cells.quantile(0.5)), cells)
