"""ClientUpdate of Zhou et al., Algorithm 1, with FedProx's proximal term and FedBN's local layers."""

from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np

from client.answers.averaging.learners import Rows, learner_for
from client.answers.outcome_truth import truth_of
from client.cohort import Cohort
from client.local.own_layers import OwnLayers
from common.draws import salt
from common.models.curvature import Axes
from common.models.design import CHUNK, chunks
from common.models.predictors import linear_margins
from common.parts import Part
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.averaging import (
    Gradient,
    GradientSums,
    Guide,
    KeepOwnLayers,
    LocalUpdate,
    NetworkTraining,
    NothingSummed,
    UpdateSums,
)
from common.protocol.questions.training import TRAINING
from common.settings import NetworkSettings
from common.values import Array

_BLOWN_UP, _BLUR = 1e3, 8
_ROWS_FOR_TRAINING_LOSS = 8192
"""From round to round, a large hospital estimates a network's training loss. The validation loss is always whole."""


def batches(patients: int, settings: NetworkSettings, seed: int) -> Iterator[Array | None]:
    """`epochs` passes or `steps` batches. None is everyone.

    A short last batch joins the one before. As a step of its own, its few patients would outweigh all the others.
    """
    size = max(settings.batch_size, 2 if settings.batch_norm else 1)
    if patients <= size:
        return repeat(None, settings.epochs or settings.steps)
    random = np.random.default_rng(seed)
    if settings.epochs is None and patients >= settings.steps * size:
        return iter(random.choice(patients, (settings.steps, size), replace=False))
    if settings.epochs is None:
        # Whole batches only: a short last one would count as a full step, with all its noise.
        return (random.permutation(patients)[:size] for _ in range(settings.steps))
    starts = range(size, patients - max(size // 2, size > 1), size)
    return (batch for _ in range(settings.epochs) for batch in np.split(random.permutation(patients), starts))


def blurred(values: Array, largest_share: Array) -> Array:
    """A hidden unit that one patient alone turns on or off moves by a multiple of that patient's row.

    So each unit's weights are rounded to several times the largest such multiple, which is little beside the sum.
    """
    if not largest_share.any():
        return values
    step = _BLUR * largest_share.astype(np.float64)
    return np.where(step > 0, np.rint(values / step) * step, values)


def _pieces(rows: Rows) -> Iterator[Rows]:
    return (rows.take(slice(start, start + CHUNK)) for start in range(0, len(rows.table), CHUNK))


class Trainer:
    def __init__(self, cohort: Cohort) -> None:
        self.job, self.kind = cohort.shared(TRAINING, NetworkTraining), cohort.study.kind
        self.learner, self._at_anchor = (learner_for(self.job.start, self.kind) for _ in range(2))
        self.own_layers = OwnLayers(cohort.folder, self.job.job) if self.job.strategy.name == "fedbn" else None
        self.train, self.validation = self._rows(cohort, "train"), self._rows(cohort, "validation")
        self.patients = len(self.train.table)
        self.blurs = cohort.settings.min_cell > 1 and self.job.start.settings.name == "mlp"
        self._axes = None if self.job.covariance is None else Axes.of(self.job.covariance)
        self._anchored: Rows | None = None
        self._sample = self.train.take(np.arange(0, self.patients, -(-self.patients // _ROWS_FOR_TRAINING_LOSS) or 1))

    def _rows(self, cohort: Cohort, part: Part) -> Rows:
        rows, model = cohort.rows(part), self.job.start
        table = np.empty((len(rows), len(model.design.terms)), np.float32)
        for place, chunk in enumerate(chunks(rows)):
            table[place * CHUNK :][: len(chunk)] = model.design.matrix(cohort.patients.values, chunk)
        truth = self.kind.targets(truth_of(cohort, rows)).astype(np.float32)
        offset: Array = np.zeros((len(rows), self.kind.margins), np.float32)
        if model.linear is not None:
            offset = linear_margins(model.linear.astype("f4"), table)
        return Rows(table, truth, offset)

    def loss(self, rows: Rows) -> float:
        return sum(self.kind.summed_loss(self.learner.margins(piece), piece.truth) for piece in _pieces(rows))

    def estimated_losses(self) -> Array:
        scale = self.patients / max(len(self._sample.table), 1)
        return np.array([scale * self.loss(self._sample), self.loss(self.validation)])

    def _change_since(self, guide: Guide, rows: Rows) -> Array:
        """In the gradient. What sets this hospital or this batch apart from the pool largely cancels in it."""
        # A small hospital's batch is always everyone, so its gradient at the anchor is kept.
        if rows is not self._anchored or not np.array_equal(self._at_anchor.vector, guide.anchor):
            self._at_anchor.vector[:] = guide.anchor
            self._anchored, self._anchor_gradient = rows, self._at_anchor.gradient(rows)
        return np.asarray(self.learner.gradient(rows) - self._anchor_gradient)

    def _descent(self, guide: Guide | None) -> Callable[[Rows], Array]:
        """Weight decay spares biases and BatchNorm, so the mean prediction stays the event rate."""
        learner, decay = self.learner, np.float32(self.job.start.settings.weight_decay or 0) * self.learner.is_weight
        if guide is None or self.job.start.settings.batch_norm:  # A batch's statistics are no function of the weights.
            return lambda rows: learner.gradient(rows) + decay * learner.vector
        return lambda rows: guide.gradient + self._change_since(guide, rows) + decay * learner.vector

    def _newton_descent(self, guide: Guide) -> Callable[[Rows], Array]:
        curvature, vector = guide.curvature, self.learner.vector
        if curvature is None or self._axes is None:
            raise Refusal(Reason.OUT_OF_SCOPE)
        newton, pooled = curvature.newton(self._axes), guide.gradient + curvature.penalty(guide.anchor)
        pooled_step = newton(pooled)

        def direction(rows: Rows) -> Array:
            if np.array_equal(vector, guide.anchor):
                return pooled_step
            own = self._change_since(guide, rows) + curvature.penalty(vector - guide.anchor)
            own_step = newton(own)
            # A hospital whose loss is far steeper than the pool's, as with most of the events, would overshoot.
            size, most = own @ own_step, pooled @ pooled_step
            return np.asarray(pooled_step + own_step * (1 if size <= most else np.sqrt(most / size)))

        return direction

    def descend(self, seed: int, guide: Guide | None) -> None:
        settings, learner = self.job.start.settings, self.learner
        drawn = list(batches(self.patients, settings, seed))
        if guide and settings.is_linear:
            direction, rate = self._newton_descent(guide), guide.pace / len(drawn)
        else:
            direction, rate = self._descent(guide), (settings.learning_rate or 0) * (guide.pace if guide else 1)
        mu, shared = self.job.strategy.mu if self.job.strategy.name == "fedprox" else 0.0, learner.vector.copy()
        moved = np.zeros_like(shared)
        for batch in drawn:
            step = direction(self.train if batch is None else self.train.take(batch))
            if mu:
                step = step + mu * (learner.vector - shared) * learner.is_learned
            learner.vector -= rate * step
            if self.blurs:
                moved += rate * np.maximum(learner.largest_share, self._at_anchor.largest_share if guide else 0)
        learner.vector[:] = blurred(learner.vector, moved)


def _trainer(cohort: Cohort, weights: Array) -> Trainer:
    trainer = cohort.cached(Trainer, lambda: Trainer(cohort))
    trainer.learner.vector[:] = weights
    return trainer


@np.errstate(all="ignore")  # What is not finite is refused as it is turned into fixed point.
def gradient(cohort: Cohort, question: Gradient) -> GradientSums:
    trainer = _trainer(cohort, question.weights)
    count, loss = trainer.kind.margins, 0.0
    summed, excess, spread = np.zeros(len(question.weights)), np.zeros(count), np.zeros((count, count))
    largest = np.zeros_like(summed)
    for piece in _pieces(trainer.train):
        margins = trainer.learner.margins(piece)
        spread += trainer.kind.summed_hessian(margins, piece.truth)
        loss += trainer.kind.summed_loss(margins, piece.truth)
        excess += trainer.kind.gradients(margins, piece.truth).sum(axis=0, dtype=np.float64)
        if not trainer.job.start.settings.batch_norm:
            summed += len(margins) * trainer.learner.gradient(piece)
            largest = np.maximum(largest, len(margins) * trainer.blurs * trainer.learner.largest_share)
    return GradientSums(
        blurred(summed, largest), excess, spread, np.array(loss), np.array(trainer.loss(trainer.validation))
    )


@np.errstate(all="ignore")
def local_update(cohort: Cohort, question: LocalUpdate) -> UpdateSums:
    trainer, guide = _trainer(cohort, question.weights), question.guide
    vector, is_norm, own_layers = trainer.learner.vector, trainer.learner.is_norm, trainer.own_layers
    if own_layers and (layers := own_layers.before(question.round)) is not None:
        vector[is_norm] = layers
    losses = np.zeros(2) if guide and guide.curvature else trainer.estimated_losses()
    patients = 0 if cohort.name in question.resting else trainer.patients
    if patients:
        trainer.descend(salt("batches", cohort.settings.seed, cohort.name, question.round), guide)
        if own_layers:
            own_layers.save(question.round, vector[is_norm])
    if guide:  # A round that blew up is then undone like any other that raised the loss.
        np.clip(np.nan_to_num(vector, copy=False, nan=_BLOWN_UP), -_BLOWN_UP, _BLOWN_UP, out=vector)
        losses = np.fmin(losses, 10 * (trainer.patients + len(trainer.validation.table)))
    return UpdateSums(vector.astype(np.float64) * patients, np.array(patients), *map(np.array, losses))


def keep_own_layers(cohort: Cohort, question: KeepOwnLayers) -> NothingSummed:
    OwnLayers(cohort.folder, cohort.shared(TRAINING, NetworkTraining).job).choose(question.round)
    return NothingSummed(np.array(1))
