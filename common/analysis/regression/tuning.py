"""A penalty's strength, by cross-validation. A decade of strengths, in every fold, shares each exchange."""

import math

import numpy as np

from common.analysis.estimates import Penalty
from common.analysis.regression.optimum import Optimum, Problem, first_guess, optimum
from common.analysis.regression.replicates import Refitter
from common.errors import NoFit
from common.models.design import Design
from common.protocol.questions.resampling import HeldOutLoss, Replicates
from common.values import Array

_FOLDS, _CELLS_A_FOLD = 10, 3
_DECADE, _MOST_DECADES = (6.8, 4.7, 3.3, 2.2, 1.5, 1.0), 6
_LADDER = [float(f"{step}e{power}") for power in range(4, -9, -1) for step in _DECADE]
_NEARBY = np.array([10, 4.7, 2.2, 1, 0.47, 0.22, 0.1])


def _held_out_losses(
    refitter: Refitter, judged: Design, main: Optimum, penalty: Penalty, strengths: Array, samples: int
) -> Array:
    """[samples, strengths]. Held-out patients are imputed as new ones would be. Not to converge counts as the worst."""
    starts = np.broadcast_to(main.beta, (samples, penalty.folds, len(strengths), *main.beta.shape))
    points, has_converged = refitter.fit(main, penalty, starts, strengths)
    of = Replicates(design=judged, baseline=refitter.problem.baseline, points=points, resampled=refitter.resampled)
    losses = refitter.problem.task.federation.total(HeldOutLoss(of=of)).losses
    return np.where(has_converged.all(axis=1), losses, losses.max(axis=1, keepdims=True))


def _strongest(problem: Problem, penalty: Penalty) -> float:
    """Past it, a lasso would only shrink what is clearly there, and a ridge would leave next to nothing."""
    counts = problem.task.prepared.classes
    information = float(counts[1] if problem.baseline else (counts * (1 - counts / counts.sum())).max())
    information = counts[0] / problem.scaling.dispersion if problem.scaling else information
    return min(5 * math.sqrt(information) / (penalty.lasso_share or 1e-9), 10 * information, 3e4)


def tuned(problem: Problem, judged: Design, penalty: Penalty) -> tuple[Penalty, Optimum]:
    """From strong to weak, until the held-out loss has turned up. Also returns a fit to start from."""
    task = problem.task
    if (folds := min(_FOLDS, task.prepared.patients // (_CELLS_A_FOLD * task.settings.min_cell))) < 2:
        raise NoFit("There are too few training patients to tune the penalty by cross-validation. Give model.strength.")
    penalty, refitter = penalty.model_copy(update={"folds": folds}), Refitter(problem, f"{task.name}: tuning", False)
    top, losses = _strongest(problem, penalty), dict[float, float]()
    if task.precedent and task.precedent.estimates:  # Only near the main fit's strength does its information serve.
        grids = [task.precedent.estimates.penalty.strength * _NEARBY]
    else:
        ladder = [strength for strength in _LADDER if strength <= top][: _MOST_DECADES * len(_DECADE)]
        grids = list(np.reshape(ladder, (_MOST_DECADES, -1)))
    fit = first_guess(problem, penalty.at(grids[0][len(grids[0]) // 2]))
    for strengths in grids:
        middle = penalty.at(float(strengths[len(strengths) // 2]))
        fit = optimum(problem, middle, fit, roughly=True)
        (found,) = _held_out_losses(refitter, judged, fit, middle, strengths, 1)
        losses |= dict(zip(strengths.tolist(), found.tolist(), strict=True))
        if found[-1] > min(losses.values()) + 0.5 or (len(losses) > 2 * len(strengths) and np.ptp(found) < 0.1):
            break
    tuning = tuple((strength, loss / task.prepared.patients) for strength, loss in losses.items())
    return penalty.model_copy(update={"strength": min(losses, key=losses.__getitem__), "tuning": tuning}), fit


def tuned_in_samples(refitter: Refitter, judged: Design, main: Optimum, penalty: Penalty, samples: int) -> Array:
    """For each bootstrap sample, the best of the strengths within a decade of the main fit's."""
    strengths = penalty.strength * _NEARBY
    return np.asarray(strengths[_held_out_losses(refitter, judged, main, penalty, strengths, samples).argmin(axis=1)])
