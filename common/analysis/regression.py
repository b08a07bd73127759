"""Logistic regression by Newton's method on pooled sums, which gives the pooled maximum-likelihood fit."""

from collections.abc import Sequence

import numpy as np

from common.analysis.fitting import Coefficient, Fitted, Task
from common.analysis.intervals import Z95, ratio_from_log, two_sided_p
from common.analysis.newton import Ascent
from common.errors import NoFit
from common.models.design import Design, Term
from common.models.predictors import LinearModel
from common.protocol.questions.training import NewtonStep
from common.settings import GlmSettings
from common.study import Study
from common.study.features import Column
from common.values import Array

MAX_TERMS = 2000
_TOLERANCE = 1e-9


def _terms(task: Task, every: Sequence[Column]) -> tuple[list[int], list[str]]:
    """The columns that vary, less each category's first level among them, which is its reference."""
    varying = [place for place in task.columns if task.prepared.spread.deviation[place] > 0]
    references = {every[place].feature: place for place in reversed(varying) if every[place].level is not None}
    constant = [every[place].name for place in task.columns if place not in varying]
    notes = [f"Left out of the regression, since they do not vary: {', '.join(constant)}."] if constant else []
    if references:
        notes.append(f"Reference levels: {', '.join(every[place].name for place in sorted(references.values()))}.")
    return [place for place in varying if place not in references.values()], notes


def _culprits(study: Study, terms: Sequence[Term], direction: Array) -> str:
    """The variables that carry a direction [free classes, 1 + terms]."""
    size = np.abs(direction[:, 1:]).max(axis=0)
    places = [place for place in np.argsort(-size) if size[place] > 0.02 * size.max()]
    return ", ".join(dict.fromkeys(study.features[terms[place].feature].name for place in places))


def _coefficients(names: list[str], design: Design, beta: Array, covariance: Array) -> dict[str, Coefficient]:
    """From standardised columns back to each variable's own units."""
    one = np.diag(np.concatenate([[1], 1 / design.scales]))
    one[0, 1:] = -design.centres / design.scales
    back = np.kron(np.eye(len(beta)), one)
    estimates, errors = back @ beta.ravel(), np.sqrt(((back @ covariance) * back).sum(axis=1))
    ratios = [map(ratio_from_log, logs) for logs in estimates[:, None] + np.outer(errors, [0, -Z95, Z95])]
    return {
        name: Coefficient(
            estimate=estimate, se=se, odds_ratio=ratio, interval=(low, high), p=two_sided_p(estimate / se)
        )
        for name, estimate, se, (ratio, low, high) in zip(names, estimates, errors, ratios, strict=True)
    }


def _weighted_deviations(information: Array, classes: int) -> Array:
    """Of each standardised column, with patients weighted as the information's upper triangle weighs them."""
    terms = len(information) // classes
    own = np.einsum("aiaj->ij", information.reshape(classes, terms, classes, terms))
    return np.asarray(np.sqrt(np.maximum(own.diagonal()[1:] / own[0, 0] - (own[0, 1:] / own[0, 0]) ** 2, 0)))


def fit(task: Task, settings: GlmSettings) -> Fitted:
    study, counts = task.study, task.prepared.classes
    columns, notes = _terms(task, study.columns)
    beta = np.zeros((len(counts) - 1, 1 + len(columns)))
    if not 0 < len(columns) < MAX_TERMS / len(beta):
        raise NoFit(f"glm needs 1 to {MAX_TERMS:,} coefficients that vary. Use top_k, or another model.")
    design = task.prepared.standardised(study, columns)
    beta[:, 0], terms = np.log(counts[1:] / counts[0]), design.terms
    penalty = np.tile([0.0] + [settings.ridge] * len(terms), len(beta))
    # A step in log-odds for each unit of a flag, and for each standard deviation of a number.
    unit = np.array([1, *(1 if term.numeric else 1 / term.scale for term in terms)])
    ascent = Ascent(task.federation, beta)

    def model() -> LinearModel:
        return LinearModel(design=design, weights=study.kind.from_contrasts(ascent.point))

    for exchange in range(1, settings.max_steps + 1):
        task.progress(exchange, settings.max_steps)
        sums, beta = task.federation.total(NewtonStep(model=model())), ascent.point
        if ascent.retreats(float(sums.log_likelihood) - penalty @ beta.ravel() ** 2 / 2):
            continue
        information = np.zeros((beta.size, beta.size))
        information[np.triu_indices(beta.size)] = sums.information
        sizes, directions = np.linalg.eigh(information + np.diag(penalty), UPLO="U")
        if sizes[0] < (1e-11 if exchange == 1 else 1e-15) * sizes[-1]:
            if exchange > 1:
                break
            flat = np.abs(directions[:, sizes < 1e-11 * sizes[-1]]).max(axis=1).reshape(beta.shape)
            raise NoFit(
                f"These variables are collinear, so the regression has no single fit: {_culprits(study, terms, flat)}. "
                "Remove one of them, or set model.ridge=1."
            )
        covariance, score = (directions / sizes) @ directions.T, sums.score - penalty * beta.ravel()
        step = (covariance @ score).reshape(beta.shape)
        ascent.advance(step)
        if np.abs(step * unit).max() < _TOLERANCE or 0 <= score @ step.ravel() < 1e-16:
            names = [term.name for term in terms]
            names.insert(0, "(intercept)" if "intercept" in names else "intercept")
            names = [prefix + name for prefix in study.kind.term_prefixes() for name in names]
            coefficients = _coefficients(names, design, ascent.point, covariance)
            deviations = _weighted_deviations(information, len(beta)) * design.scales
            return Fitted(
                model=model(),
                rounds=exchange,
                coefficients=coefficients,
                notes=tuple(notes),
                weighted_deviations={term.name: sd for term, sd in zip(terms, deviations, strict=True)},
            )
        if score @ step.ravel() < 1e-6 and np.abs(step * unit).max() > 0.3:
            break  # The likelihood has stopped rising, and the coefficients have not.
    else:
        raise NoFit(f"The regression did not converge in {settings.max_steps} steps. Set model.ridge=1.")
    raise NoFit(
        f"Separation: some values of {_culprits(study, terms, ascent.step * unit)} predict the outcome perfectly, so "
        "the regression has no finite fit. Remove a variable, merge levels, or set model.ridge=1."
    )
