"""Boosted trees with differential privacy, after Maddock et al. (2022): random splits, and noisy sums for leaves.

One exchange surveys the patients, and then each round fits several trees to the same gradients in one exchange.
All that is done here is post-processing, so no fault in it can weaken the guarantee.
"""

import math

import numpy as np

from common.analysis.boosting.ensemble import Ensemble, Round
from common.analysis.boosting.private_splits import SplitChooser, declared_bins, node_sums, survey_bins
from common.analysis.fitting import Fitted, Loss, Privacy, Task
from common.analysis.outcome_learning import learning_on_survey
from common.errors import NoFit
from common.models.trees import Trees
from common.privacy.accounting import UNIT, survey_weights
from common.protocol.questions.private import Leaves, Survey
from common.protocol.questions.training import TRAINING
from common.settings import PrivateTreeSettings
from common.study.outcome_kinds import OutcomeKind
from common.study.outcome_numbers import NumberOutcome
from common.values import Array

_ROUND_STEP = 1.5
"""Newton steps that a round's trees make between them if they are all alike. Beyond 2, they would diverge."""
_LARGEST_STEP = 3.0
_LEAST_COVER = 0.05  # of the noise's deviation


def _reconciled(sums: Array, deviation: float) -> tuple[Array, Array]:
    """Gradients and hessians [shapes, leaves, margins]. A round's trees hold the same patients, so share a total."""
    totals = sums.sum(axis=1, keepdims=True)
    sums = sums + (totals.mean(axis=0) - totals) / sums.shape[1]
    return sums[:, :, 0], np.maximum(sums[:, :, 1], _LEAST_COVER * deviation)


def _finished(kind: OutcomeKind, shapes: Trees, gradient: Array, hessian: Array, eta: float, penalty: float) -> Round:
    """Each tree learns its leaves' differences. The intercept, which all of them see, takes one step between them."""
    count, leaves, margins = gradient.shape
    total_g, total_h = gradient.sum(axis=1, keepdims=True), hessian.sum(axis=1, keepdims=True)
    steps = np.clip(-(gradient - hessian / total_h * total_g) / (hessian + penalty), -_LARGEST_STEP, _LARGEST_STEP)
    steps -= (steps * hessian).sum(axis=1, keepdims=True) / total_h
    intercept = np.clip(-total_g / (total_h + penalty), -1, 1) / (2 * count)

    def by_tree(nodes: Array) -> Array:
        """From [shapes, nodes, margins] to [trees, nodes]."""
        return nodes.transpose(0, 2, 1).reshape(count * margins, -1).astype(np.float32)

    covers = node_sums(hessian.astype(np.float32))
    score = node_sums(gradient) ** 2 / (covers + penalty)
    values, gains = np.zeros_like(score), np.zeros_like(score)
    values[:, leaves - 1 :] = kind.step_share * (eta * steps + intercept)
    gains[:, : leaves - 1] = np.maximum(score[:, 1::2] + score[:, 2::2] - score[:, : leaves - 1], 0)
    trees = Trees(splits=np.repeat(shapes.splits, margins, axis=0), values=by_tree(values))
    return Round(trees=trees, covers=by_tree(covers), gains=by_tree(gains))


def fit(task: Task, settings: PrivateTreeSettings) -> Fitted:
    federation, kind, depth = task.federation, task.study.kind, settings.max_depth
    mechanism, validating = federation.plan.mechanism, int(task.prepared.validation.sum())
    if isinstance(kind, NumberOutcome) and not task.study.outcome.range:
        raise NoFit(
            "private_trees needs the outcome's `range: [low, high]`, from clinical knowledge and not from data."
        )
    design, bins = declared_bins(task.study, task.columns, settings.max_bin)
    survey = federation.total(Survey(design=design, bins=survey_bins(bins)))
    for_class, for_cell = survey_weights(len(task.columns))
    class_noise, cell_noise = (mechanism.survey.pooled * UNIT / weight for weight in (for_class, for_cell))
    counts, class_noise = survey.classes / for_class, max(class_noise, 0.5)
    finish = learning_on_survey(federation, counts, class_noise)
    ensemble = Ensemble(design, bins, kind.base_margins(np.maximum(counts, class_noise)), depth)
    chooser = SplitChooser(design.terms, bins, survey.cells / for_cell, cell_noise, kind.margins)
    # Scaled so that neither more trees nor a larger eta lets more of the noise into the model.
    deviation = mechanism.tree.pooled
    penalty = 1 + settings.shrinkage * deviation * settings.eta * math.sqrt(settings.trees)
    each_round, losses = int(_ROUND_STEP / settings.eta + 1e-9), []

    def leaf_sums(done: int, shapes: Trees) -> Array:
        answer = federation.total(Leaves(done=done, last=ensemble.last, shapes=shapes))
        losses.append(Loss(train=None, validation=float(answer.loss) / validating if validating else None))
        return answer.sums / UNIT

    with federation.sharing(TRAINING, ensemble.so_far):
        for done in range(0, settings.trees, each_round):
            shapes = chooser.draw(min(each_round, settings.trees - done), depth, federation, done)
            gradient, hessian = _reconciled(leaf_sums(done, shapes), deviation)
            chooser.learn(shapes, gradient, hessian, deviation)
            ensemble.rounds.append(_finished(kind, shapes, gradient, hessian, settings.eta, penalty))
            task.progress(done, settings.trees)
        leaf_sums(settings.trees, Trees.stumps(0, depth))
    rounds, privacy = len(ensemble.rounds), Privacy(epsilon=settings.epsilon, delta=settings.delta, noise=deviation)
    return Fitted(model=finish(ensemble.model(rounds)), rounds=rounds, losses=tuple(losses), privacy=privacy)
