"""Boosted trees with differential privacy, after Maddock et al. (2022): random splits, and noisy sums for leaves.

One exchange surveys the patients, and then each round fits several trees to the same gradients in one exchange.
All that is done here is post-processing, so no fault in it can weaken the guarantee.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from common.analysis.boosting.private_splits import SplitChooser, declared_bins, node_sums, survey_bins
from common.analysis.fitting import Fitted, Task
from common.analysis.preparation import Prepared
from common.command import log
from common.models.columns import columns_of
from common.models.predictors import TreeModel
from common.models.trees import LOSS_BITS, Bins, Forest, Trees
from common.privacy.accounting import UNIT, Mechanism, epsilon_of, survey_weights
from common.protocol.policy import Reason
from common.protocol.questions.private import Leaves, Survey
from common.protocol.questions.training import TRAINING, Boosting
from common.settings import PrivateTreeSettings
from common.values import Array, Floats, Value
from server.federation.checkpoint import inner
from server.federation.roster import Declined
from server.results import Loss, Privacy

_ROUND_STEP = 1.5
"""Newton steps that a round's trees make between them if they are all alike. Beyond 2, they would diverge."""
_LARGEST_STEP = 3.0
_LEAST_COVER = 0.05  # of the noise's deviation


class Surveyed(Value):
    """Noisy counts of patients."""

    classes: Floats
    cells: Floats


class Measured(Value):
    """A round's answer. Each is saved at once, since to ask again is to pay again."""

    shapes: Trees
    sums: Floats
    loss: Loss
    spent: float


class Round(NamedTuple):
    trees: Trees
    covers: Array
    gains: Array


def _survey(task: Task, bins: Bins) -> Surveyed:
    sums = task.federation.total(Survey(columns=task.columns, bins=survey_bins(bins)))
    for_class, for_cell = survey_weights(len(task.columns))
    return Surveyed(classes=sums.classes / for_class, cells=sums.cells / for_cell)


def _measure(task: Task, question: Leaves) -> Measured:
    answer, patients = task.federation.total(question), int(task.prepared.validation.sum())
    loss = math.ldexp(int(answer.loss), -LOSS_BITS) / patients if patients else None
    # A sum can be read only if every hospital has paid for it, so the least that any has paid covers all of them.
    # The mean is no less.
    spent = float(answer.spent) / len(task.federation.hospitals)
    return Measured(
        shapes=question.shapes, sums=answer.sums / UNIT, loss=Loss(train=None, validation=loss), spent=spent
    )


def _reconciled(sums: Array, deviation: float) -> tuple[Array, Array]:
    """Gradients and hessians [shapes, leaves, margins]. A round's trees hold the same patients, so share a total."""
    totals = sums.sum(axis=1, keepdims=True)
    sums = sums + (totals.mean(axis=0) - totals) / sums.shape[1]
    return sums[:, :, 0], np.maximum(sums[:, :, 1], _LEAST_COVER * deviation)


def _finished(shapes: Trees, gradient: Array, hessian: Array, eta: float, penalty: float) -> Round:
    """Each tree learns its leaves' differences. The intercept, which all of them see, takes one step between them."""
    count, leaves, margins = gradient.shape
    total_g, total_h = gradient.sum(axis=1, keepdims=True), hessian.sum(axis=1, keepdims=True)
    steps = np.clip(-(gradient - hessian / total_h * total_g) / (hessian + penalty), -_LARGEST_STEP, _LARGEST_STEP)
    steps -= (steps * hessian).sum(axis=1, keepdims=True) / total_h
    intercept = np.clip(-total_g / (total_h + penalty), -1, 1) / (2 * count)
    softmax = (margins - 1) / margins if margins > 1 else 1  # The classes' margins all move at once.

    def by_tree(nodes: Array) -> Array:
        """From [shapes, nodes, margins] to [trees, nodes]."""
        return nodes.transpose(0, 2, 1).reshape(count * margins, -1).astype(np.float32)

    covers = node_sums(hessian.astype(np.float32))
    score = node_sums(gradient) ** 2 / (covers + penalty)
    values, gains = np.zeros_like(score), np.zeros_like(score)
    values[:, leaves - 1 :] = softmax * (eta * steps + intercept)
    gains[:, : leaves - 1] = np.maximum(score[:, 1::2] + score[:, 2::2] - score[:, : leaves - 1], 0)
    trees = Trees(splits=np.repeat(shapes.splits, margins, axis=0), values=by_tree(values))
    return Round(trees, by_tree(covers), by_tree(gains))


def _guarantee(mechanism: Mechanism, spent: float, trees: int) -> tuple[Privacy, tuple[str, ...]]:
    settings, notes = mechanism.settings, []
    epsilon = max(settings.epsilon, epsilon_of(spent, settings.delta))
    if epsilon > settings.epsilon:
        epsilon = math.ceil(100 * epsilon) / 100
        notes.append(
            f"Questions repeated after a restart were paid for again: epsilon is {epsilon:g}, not {settings.epsilon:g}."
        )
    if trees < settings.trees:
        notes.append(f"Training stopped after {trees} of {settings.trees} trees: a hospital's `max_epsilon` ran out.")
    for note in notes:
        log.warning("%s", note)
    return Privacy(epsilon=epsilon, delta=settings.delta, noise=mechanism.tree.pooled), tuple(notes)


def fit(task: Task, settings: PrivateTreeSettings) -> Fitted:
    federation, plan, depth = task.federation, task.federation.plan, settings.max_depth
    mechanism, every = Mechanism.of(plan), columns_of(plan.study.features)
    bins = declared_bins(plan.study, task.columns, settings.max_bin)
    surveyed = task.checkpoint.step(inner(task.name, "survey"), Surveyed, partial(_survey, task, bins))
    class_noise, cell_noise = (mechanism.survey.pooled * UNIT / weight for weight in survey_weights(len(task.columns)))
    counts = np.maximum(surveyed.classes, max(class_noise, 0.5))
    base = Prepared(counts, task.prepared.validation, task.prepared.spread).base_margins()
    chooser = SplitChooser([every[place] for place in task.columns], bins, surveyed.cells, cell_noise, len(base))
    # Scaled so that neither more trees nor a larger eta lets more of the noise into the model.
    deviation = mechanism.tree.pooled
    penalty = 1 + settings.shrinkage * deviation * settings.eta * math.sqrt(settings.trees)
    none, each_round = Trees.stumps(0, depth), int(_ROUND_STEP / settings.eta + 1e-9)
    rounds: list[Round] = []
    losses, done = [], 0

    def so_far() -> Boosting:
        trees = Trees.joined([none, *(one.trees for one in rounds)])
        return Boosting(columns=task.columns, bins=bins, base=base, trees=trees, patients=1, subsample=1)

    def measure(shapes: Trees) -> Measured:
        question = Leaves(done=done, last=rounds[-1].trees if rounds else none, shapes=shapes)
        return task.checkpoint.step(inner(task.name, f"after {done}"), Measured, partial(_measure, task, question))

    with federation.sharing(TRAINING, so_far):
        while done < settings.trees:
            random = np.random.default_rng([plan.settings.seed, done])
            try:
                measured = measure(chooser.draw(min(each_round, settings.trees - done), depth, random))
            except Declined as declined:
                # The trees that have been paid for are worth keeping.
                if rounds and declined.reasons == [Reason.MAX_EPSILON]:
                    break
                raise
            if not len(measured.sums):  # The budget ran out here before this run was resumed.
                break
            gradient, hessian = _reconciled(measured.sums, deviation)
            chooser.learn(measured.shapes, gradient, hessian, deviation)
            rounds.append(_finished(measured.shapes, gradient, hessian, settings.eta, penalty))
            losses.append(measured.loss)
            done += len(measured.sums)
            federation.progress(task.name, done, settings.trees)
        last = measure(none)
    trees, covers, gains = zip(*rounds, strict=True)
    forest = Forest(
        bins=bins, base=base, trees=Trees.joined(trees), covers=np.concatenate(covers), gains=np.concatenate(gains)
    )
    privacy, notes = _guarantee(mechanism, last.spent, done)
    model = TreeModel(columns=task.columns, forest=forest)
    return Fitted(model=model, rounds=len(rounds), losses=(*losses, last.loss), privacy=privacy, notes=notes)
