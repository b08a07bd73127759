"""Logistic regression by Newton's method on pooled sums, which gives the pooled maximum-likelihood fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from common.analysis.fitting import Fitted, Screened, Task
from common.analysis.newton import Ascent
from common.analysis.regression.coefficients import in_own_units, weighted_deviations
from common.analysis.regression.information import (
    earlier_whitening,
    first_whitening,
    flat_direction,
    refined,
    secant_update,
)
from common.analysis.regression.terms import terms_for
from common.errors import NoFit
from common.models.design import Term
from common.models.predictors import LinearModel
from common.protocol.questions.training import NewtonStep
from common.settings import GlmSettings
from common.study import Study
from common.values import Array

_CONVERGED, _NEAR = 1e-6, 0.005
"""Steps, in standard errors: the last one, and the longest after which the information need not be asked again."""
_SCORES_ONLY = 20
"""Steps that a fold tries with the main fit's information."""
_COLLINEAR = (
    "These variables are collinear, so the regression has no single fit: {}. Remove one of them, or set model.ridge=1."
)
_SEPARATION = (
    "Separation: some values of {} predict the outcome perfectly, so the regression has no finite fit. Remove a "
    "variable, merge levels, or set model.ridge=1."
)


def _culprits(study: Study, terms: Sequence[Term], direction: Array) -> str:
    """The variables that carry a direction [free classes, 1 + terms]."""
    size = np.abs(direction[:, 1:]).max(axis=0)
    places = [place for place in np.argsort(-size) if size[place] > 0.02 * size.max()]
    return ", ".join(dict.fromkeys(study.features[terms[place].feature].name for place in places))


class _Optimum(NamedTuple):
    beta: Array
    """[classes but the first, 1 + terms]"""
    whitening: Array
    exchanges: int


def _optimum(task: Task, screened: Screened, penalty: Array, max_steps: int) -> _Optimum:
    """An exact score and a rough information matrix lead to the exact optimum."""
    federation, design, counts = task.federation, screened.design, task.prepared.classes
    start = np.column_stack([np.log(counts[1:] / counts[0]), task.first_slopes(len(counts) - 1, len(design.terms))])
    # A step in log-odds for each unit of a flag, and for each standard deviation of a number.
    unit = np.array([1, *(1 if term.numeric else 1 / term.scale for term in design.terms)])
    ascent, earlier = Ascent(federation, start), earlier_whitening(task.precedent, design)
    whitening = first_whitening(task, screened, penalty) if earlier is None else earlier
    inverse, is_settled, has_moved = np.eye(start.size), False, False
    last_score = move = np.zeros(start.size)

    for exchange in range(1, max_steps + 1):
        task.progress(exchange, max_steps)
        beta, borrows = ascent.point.ravel(), earlier is not None and exchange <= _SCORES_ONLY
        model = LinearModel(design=design, weights=task.study.kind.from_contrasts(ascent.point))
        asks = not (borrows or is_settled)
        sums = federation.total(NewtonStep(model=model, whitening=whitening, with_information=asks))
        if ascent.retreats(float(sums.log_likelihood) - penalty @ beta**2 / 2):
            move = move / 2
            continue
        score, is_accurate = sums.score - (penalty * beta) @ whitening, False
        if asks:
            change, is_resolved, is_accurate = refined(federation, sums, whitening, penalty)
            whitening, score = whitening @ change, score @ change
            if (flat := flat_direction(task, whitening)) is not None:
                culprits = _culprits(task.study, design.terms, flat.reshape(start.shape))
                raise NoFit(_SEPARATION.format(culprits) if has_moved else _COLLINEAR.format(culprits))
            if not is_resolved:
                continue
        if borrows:
            inverse = secant_update(inverse, move, last_score - score)
        move, last_score, has_moved = inverse @ score if borrows else score, score, True
        ascent.advance((whitening @ move).reshape(start.shape))
        length = float(np.linalg.norm(move))
        if asks and federation.exceeds(1, max(length / 1e-3, 0.3 / (np.abs(ascent.step * unit).max() or 1e-9)), 1e-4):
            # The likelihood has stopped rising, and the coefficients have not.
            raise NoFit(_SEPARATION.format(_culprits(task.study, design.terms, ascent.step * unit)))
        is_settled = is_settled or (is_accurate and federation.exceeds(_NEAR, length, 1e-4))
        if (is_settled or borrows) and federation.exceeds(_CONVERGED, np.abs(move).max(), 1e-2):
            return _Optimum(ascent.point, whitening, exchange)
    raise NoFit(f"The regression did not converge in {max_steps} steps. Set model.ridge=1.")


def fit(task: Task, settings: GlmSettings) -> Fitted:
    (screened, notes, warnings), kind = terms_for(task), task.study.kind
    design, prefixes = screened.design, kind.term_prefixes()
    names = [term.name for term in design.terms]
    penalty = np.tile([0.0] + [settings.ridge] * len(names), len(prefixes))
    beta, whitening, exchanges = _optimum(task, screened, penalty, settings.max_steps)
    root = np.linalg.inv(whitening)
    deviations = weighted_deviations(root.T @ root - np.diag(penalty), len(beta)) * design.scales
    terms = ["(intercept)" if "intercept" in names else "intercept", *names]
    return Fitted(
        model=LinearModel(design=design, weights=kind.from_contrasts(beta)),
        rounds=exchanges,
        coefficients=in_own_units(
            [prefix + term for prefix in prefixes for term in terms], design, beta, whitening @ whitening.T
        ),
        notes=notes,
        warnings=warnings,
        weighted_deviations={
            term.name: sd for term, sd in zip(design.terms, deviations, strict=True) if not term.shape
        },
        screened=screened,
        whitening=whitening,
    )
