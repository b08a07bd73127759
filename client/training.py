"""ClientUpdate of Zhou et al., Algorithm 1, with FedProx's proximal term and FedBN's local layers."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np
import torch
from torch.nn import functional

from client import scoring
from client.cohort import CHUNK, Cohort, chunks, salt
from client.own_layers import OwnLayers
from common.masking import to_fixed
from common.parts import Part
from common.policy import Reason, Refusal
from common.questions.training import (
    TRAINING,
    WEIGHT_BITS,
    KeepOwnLayers,
    LocalUpdate,
    NetworkTraining,
    NothingSummed,
    UpdateSums,
)
from common.settings import NetworkSettings
from common.values import Array

_ROWS_FOR_TRAINING_LOSS = 8192
"""The training loss is only drawn, so a large hospital estimates it. The validation loss decides when to stop."""

Rows = tuple[torch.Tensor, torch.Tensor]
"""Prepared columns, and outcomes."""


def batches(patients: int, settings: NetworkSettings, seed: int) -> Iterator[Array | None]:
    """`epochs` passes or `steps` batches. None is everyone. A last batch of one joins the one before, for BatchNorm."""
    size = max(settings.batch_size, 2 if settings.batch_norm else 1)
    if patients <= size:
        return repeat(None, settings.epochs or settings.steps)
    random = np.random.default_rng(seed)
    if settings.epochs is None and patients >= settings.steps * size:
        return iter(random.choice(patients, (settings.steps, size), replace=False))
    if settings.epochs is None:
        # Whole batches only: a short last one would count as a full step, with all its noise.
        return (random.permutation(patients)[:size] for _ in range(settings.steps))
    starts = range(size, patients - (size > 1), size)
    return (batch for _ in range(settings.epochs) for batch in np.split(random.permutation(patients), starts))


class Trainer:
    def __init__(self, cohort: Cohort) -> None:
        self.job = cohort.shared(TRAINING, NetworkTraining)
        self.network = scoring.network_of(self.job.start, cohort.study)
        self.own_layers = OwnLayers(cohort.folder, self.job.job) if self.job.strategy.name == "fedbn" else None
        self._parameters = list(self.network.module.parameters())
        self._two_classes = len(cohort.study.classes) == 2
        self._train, validation = self._tensors(cohort, "train"), self._tensors(cohort, "validation")
        self.patients = len(self._train[1])
        step = max(-(-self.patients // _ROWS_FOR_TRAINING_LOSS), 1)
        sample = self._train[0][::step].contiguous(), self._train[1][::step]
        # (which loss, the rows, the number of patients that they stand for)
        self._measured = [(0, sample, self.patients)] if self.patients else []
        pieces = zip(*(tensor.split(CHUNK) for tensor in validation), strict=True)
        self._measured += [(1, (table, outcome), len(table)) for table, outcome in pieces if len(table)]

    def _tensors(self, cohort: Cohort, part: Part) -> Rows:
        rows, model = cohort.rows(part), self.job.start
        table = np.empty((len(rows), len(model.columns)), np.float32)
        for place, chunk in enumerate(chunks(rows)):
            table[place * CHUNK :][: len(chunk)] = scoring.inputs(model, cohort.study, cohort.patients.values, chunk)
        outcome = torch.from_numpy(cohort.patients.outcome[rows])
        return torch.from_numpy(table), outcome[:, None].float() if self._two_classes else outcome.long()

    def _loss(self, table: torch.Tensor, outcome: torch.Tensor) -> torch.Tensor:
        loss = functional.binary_cross_entropy_with_logits if self._two_classes else functional.cross_entropy
        return loss(self.network.module(table), outcome)

    @torch.no_grad()
    def summed_losses(self) -> Array:
        losses = np.zeros(2)
        for place, rows, patients in self._measured:
            losses[place] += self._loss(*rows).item() * patients
        return losses

    def descend(self, seed: int) -> None:
        """Plain SGD. Weight decay spares biases and BatchNorm, so the mean prediction stays the event rate."""
        settings, module = self.job.start.settings, self.network.module
        mu = self.job.strategy.mu if self.job.strategy.name == "fedprox" else 0.0
        values = [parameter.data for parameter in self._parameters]
        anchors = [value.clone() for value in values] if mu else values
        # With a single patient there are no batch statistics, so the running ones serve.
        if normalising := settings.batch_norm and self.patients > 1:
            module.train()
        for batch in batches(self.patients, settings, seed):
            rows = self._train if batch is None else (t.index_select(0, torch.from_numpy(batch)) for t in self._train)
            gradients = torch.autograd.grad(self._loss(*rows), self._parameters)
            for value, gradient, anchor in zip(values, gradients, anchors, strict=True):
                if value.dim() > 1:
                    gradient.add_(value, alpha=settings.weight_decay)
                if mu:
                    gradient.add_(value - anchor, alpha=mu)
                value.sub_(gradient, alpha=settings.learning_rate)
        if normalising:
            module.eval()


def local_update(cohort: Cohort, question: LocalUpdate) -> UpdateSums:
    resting = set(question.resting)
    if resting and not cohort.plan.own_results and resting != set(cohort.plan.hospitals("train")):
        raise Refusal(Reason.OWN_RESULTS)
    trainer = cohort.cached(Trainer, lambda: Trainer(cohort))
    vector, is_norm, own_layers = trainer.network.vector, trainer.network.is_norm, trainer.own_layers
    vector[:] = question.weights
    if own_layers and (layers := own_layers.before(question.round)) is not None:
        vector[is_norm] = layers
    losses = trainer.summed_losses()
    patients = 0 if cohort.name in resting else trainer.patients
    if patients:
        trainer.descend(salt("batches", cohort.settings.seed, cohort.name, question.round))
        if own_layers:
            own_layers.save(question.round, vector[is_norm])
    fixed = to_fixed(np.concatenate([vector * np.float64(patients), losses]), WEIGHT_BITS)
    return UpdateSums(fixed[:-2], np.array(patients), fixed[-2:])


def keep_own_layers(cohort: Cohort, question: KeepOwnLayers) -> NothingSummed:
    OwnLayers(cohort.folder, cohort.shared(TRAINING, NetworkTraining).job).choose(question.round)
    return NothingSummed(np.array(1))
