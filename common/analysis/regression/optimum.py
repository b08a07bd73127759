"""Newton's method on pooled sums. An exact score and a rough information matrix lead to the exact optimum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from common.analysis.estimates import Penalty
from common.analysis.fitting import Screened, Task
from common.analysis.newton import Ascent
from common.analysis.regression.information import (
    Refined,
    earlier_whitening,
    first_whitening,
    flat_direction,
    refined,
    secant_update,
)
from common.analysis.regression.shrinkage import Quadratic
from common.errors import NoFit
from common.models.baseline import Baseline
from common.models.design import Design, Term
from common.models.numbers import Scaling
from common.models.predictors import LinearModel
from common.protocol.questions.training import NewtonStep
from common.study import Study
from common.values import Array

_CONVERGED, _NEAR = 1e-6, 0.005
"""Steps, in standard errors: the last one, and the longest after which the information need not be asked again."""
_FIRTH_SLACK = 0.02
_UNCHANGED = Refined(np.ones(0), True, False)
_SCORES_ONLY = 20
"""Steps that a fold tries with the main fit's information."""
_DAMPING = 0.01
"""A lasso's steps take this ridge too, which changes their length and not where they end."""
COLLINEAR = (
    "These variables are collinear, so the regression has no single fit: {}. Remove one of them, or set model.ridge=1."
)
_CURVED = " A curve may need fewer knots or powers, or a shift, as in poly(year - 2000, 3)."
SEPARATION = (
    "Separation: some values of {} predict the outcome perfectly, so the regression has no finite fit. Remove a "
    "variable, merge levels, or set model.penalty=firth or model.ridge=1."
)


@dataclass(frozen=True)
class Problem:
    task: Task
    screened: Screened
    design: Design
    """The screened terms, and then any offsets."""
    imputed: bool
    max_steps: int
    baseline: Baseline | None = None
    """For a time to an event, that of a model with no terms. Each of its bands has an intercept."""
    events: Array | None = None
    scaling: Scaling | None = None
    """For a number."""

    @property
    def intercepts(self) -> int:
        return self.baseline.starts.shape[1] if self.baseline else 1

    def on_slopes(self, value: float) -> Array:
        """For each coefficient: this value, or 0 for an intercept."""
        one = np.repeat([0, value], [self.intercepts, len(self.screened.design.terms)])
        return np.tile(one, self.task.study.kind.equations)

    def model(self, beta: Array) -> LinearModel:
        intercepts, slopes = np.split(beta, [self.intercepts], axis=1)
        offsets = np.ones((len(beta), len(self.design.terms) - slopes.shape[1]))
        weights = np.hstack([np.zeros((len(beta), 1)) if self.baseline else intercepts, slopes, offsets])
        baseline = self.baseline and self.baseline.at(intercepts)
        return LinearModel(design=self.design, weights=self.task.study.kind.from_contrasts(weights), baseline=baseline)


class Optimum(NamedTuple):
    beta: Array
    """[classes but the first, intercepts and terms]"""
    whitening: Array
    exchanges: int = 0
    log_likelihood: float = 0.0


def ridge_in_whitening(penalty: Penalty) -> float:
    return max(penalty.ridge, _DAMPING * (penalty.lasso > 0))


def _culprits(study: Study, terms: Sequence[Term], direction: Array) -> str:
    """The variables that carry a direction [equations, intercepts and terms]."""
    size = np.abs(direction[:, -len(terms) :]).max(axis=0)
    places = [place for place in np.argsort(-size) if size[place] > 0.02 * size.max()]
    return ", ".join(dict.fromkeys(study.features[one.feature].name for at in places for one in terms[at].factors))


def first_guess(problem: Problem, penalty: Penalty) -> Optimum:
    task, design, counts = problem.task, problem.screened.design, problem.task.prepared.classes
    if problem.baseline and problem.events is not None:
        intercepts, each = problem.baseline.log_rates, problem.events / problem.events.sum(axis=1, keepdims=True)
        outcome = np.diag(counts[1:])
    elif problem.scaling:
        intercepts, each, outcome = np.zeros((1, 1)), np.ones((1, 1)), counts[None] / problem.scaling.dispersion
    else:
        intercepts, each = np.log(counts[1:, None] / counts[0]), np.ones((len(counts) - 1, 1))
        outcome = np.diag(counts[1:]) - np.outer(counts[1:], counts[1:] / counts.sum())
    if (whitening := earlier_whitening(task.precedent, design)) is None:
        whitening = first_whitening(outcome, each, problem.screened, problem.on_slopes(ridge_in_whitening(penalty)))
    return Optimum(np.hstack([intercepts, task.first_slopes(len(intercepts), len(design.terms))]), whitening)


def borrows_information(problem: Problem) -> bool:
    return earlier_whitening(problem.task.precedent, problem.screened.design) is not None


def _sparse_move(problem: Problem, beta: Array, score: Array, whitening: Array, lasso: float) -> Array:
    """Whitened, as the score is."""
    root, each = np.linalg.inv(whitening), np.ones((1, 1))
    quadratic = Quadratic(root.T @ root, problem.on_slopes(1) > 0)
    target = quadratic.optimum(beta.reshape(1, -1), score[None] @ root, lasso * each, 0 * each, 5000)
    return np.asarray(root @ (target[0] - beta.ravel()))


def optimum(problem: Problem, penalty: Penalty, start: Optimum, *, roughly: bool = False) -> Optimum:
    """`roughly` stops within a standard error or so."""
    task, terms, shape = problem.task, problem.screened.design.terms, start.beta.shape
    federation, whitening, is_firth = task.federation, start.whitening, penalty.name == "firth"
    lasso, ridge, damping = (problem.on_slopes(x) for x in (penalty.lasso, penalty.ridge, ridge_in_whitening(penalty)))
    # A step in log-odds for each unit of a flag, and for each standard deviation of a number.
    unit = np.array([*[1] * problem.intercepts, *(1 if term.has_number else 1 / term.scale for term in terms)])
    ascent, anchor = Ascent(federation, start.beta, _FIRTH_SLACK * math.sqrt(start.beta.size) * is_firth), start.beta
    # Firth's score rests on the rough information, so its steps shrink no further until that is left as it is.
    near = _NEAR * (math.sqrt(start.beta.size) if is_firth else 1)
    borrowed_steps = _SCORES_ONLY * borrows_information(problem)
    if is_firth and borrowed_steps and task.precedent and task.precedent.estimates:
        anchor = task.precedent.estimates.beta
    inverse, is_settled, has_moved = np.eye(start.beta.size), False, False
    last_score = move = np.zeros(start.beta.size)

    for exchange in range(1, problem.max_steps + 1):
        task.progress(exchange, problem.max_steps)
        beta, borrows = ascent.point.ravel(), exchange <= borrowed_steps
        # Where every hazard ratio is 1, a cell of the information that one patient fills would tell the time followed.
        is_null = bool(problem.baseline) and not ascent.point[:, problem.intercepts :].any()
        asks = not (borrows or is_settled or is_null)
        sums = federation.total(
            NewtonStep(
                model=problem.model(ascent.point),
                whitening=whitening,
                with_information=asks,
                imputed=problem.imputed,
                firth=anchor if is_firth else None,
            )
        )
        change, is_resolved, is_accurate = refined(federation, sums, whitening, damping) if asks else _UNCHANGED
        objective = float(sums.log_likelihood) - ridge @ beta**2 / 2 - lasso @ np.abs(beta)
        if is_firth:  # It adds half the log-determinant of the information, which is known only where that is asked.
            objective -= np.linalg.slogdet(whitening @ change)[1] if asks and is_resolved else -np.inf
        if np.isfinite(objective) and ascent.retreats(objective):
            move = move / 2
            continue
        score = sums.score - (ridge * beta) @ whitening
        if asks:
            whitening, score, anchor = whitening @ change, score @ change, ascent.point
            if (flat := flat_direction(task, whitening)) is not None:
                culprits = _culprits(task.study, terms, flat.reshape(shape))
                hint = _CURVED * any(one.transform for one in problem.design.factors)
                raise NoFit(SEPARATION.format(culprits) if has_moved else COLLINEAR.format(culprits) + hint)
            if not is_resolved:
                continue
        inverse = (
            secant_update(inverse, move, last_score - score)
            if borrows or (is_firth and not asks)
            else np.eye(len(move))
        )
        if penalty.lasso:
            root = np.linalg.cholesky(inverse)
            move = root @ _sparse_move(problem, ascent.point, score @ root, whitening @ root, penalty.lasso)
        else:
            move = inverse @ score
        last_score, has_moved = score, has_moved or not is_null
        ascent.advance((whitening @ move).reshape(shape))
        length = float(np.linalg.norm(move))
        if asks and federation.exceeds(1, max(length / 1e-3, 0.3 / (np.abs(ascent.step * unit).max() or 1e-9)), 1e-4):
            # The likelihood has stopped rising, and the coefficients have not.
            raise NoFit(SEPARATION.format(_culprits(task.study, terms, ascent.step * unit)))
        is_settled = is_settled or (is_accurate and federation.exceeds(near, length, 1e-4))
        may_end = borrows or is_settled or (bool(penalty.lasso) if is_null else roughly)
        if may_end and federation.exceeds(roughly or _CONVERGED, np.abs(move).max(), 1e-2):
            found = np.where(np.abs(ascent.point) < 1e-12, 0, ascent.point)
            return Optimum(found, whitening, start.exchanges + exchange, float(sums.log_likelihood))
    raise NoFit(
        f"The regression did not converge in {problem.max_steps} steps. Raise model.max_steps, or set model.ridge=1."
    )
