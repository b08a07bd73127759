"""ClientUpdate of Zhou et al., Algorithm 1, with FedProx's proximal term and FedBN's local layers."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
import torch
from torch.nn import functional

from client import scoring
from client.cohort import CHUNK, Cohort, chunks, salt
from client.own_layers import OwnLayers
from common.masking import to_fixed
from common.policy import Reason, Refusal
from common.questions.kinds import Part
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


def _loss(margins: torch.Tensor, outcome: torch.Tensor) -> torch.Tensor:
    if margins.shape[1] == 1:
        return functional.binary_cross_entropy_with_logits(margins[:, 0], outcome.to(margins.dtype))
    return functional.cross_entropy(margins, outcome)


def batches(patients: int, settings: NetworkSettings, random: np.random.Generator) -> Iterator[Array]:
    """Either `epochs` passes or `steps` batches. A last batch of one joins the one before: BatchNorm needs two."""
    size = max(settings.batch_size, 2 if settings.batch_norm else 1)
    if settings.epochs is None and patients >= settings.steps * size:
        return iter(random.choice(patients, (settings.steps, size), replace=False))
    starts = range(size, patients - (size > 1), size)
    passes = count() if settings.epochs is None else range(settings.epochs)
    every = (batch for _ in passes for batch in np.split(random.permutation(patients), starts))
    return islice(every, settings.steps) if settings.epochs is None else every


class Trainer:
    def __init__(self, cohort: Cohort) -> None:
        self.job = cohort.shared(TRAINING, NetworkTraining)
        self.network = scoring.network_of(self.job.start, cohort.study)
        self.parameters = list(self.network.module.parameters())
        self.train, self.validation = self._tensors(cohort, "train"), self._tensors(cohort, "validation")
        self.own_layers = OwnLayers(cohort.folder, self.job.job) if self.job.strategy.name == "fedbn" else None

    def _tensors(self, cohort: Cohort, part: Part) -> tuple[torch.Tensor, torch.Tensor]:
        rows, model = cohort.rows(part), self.job.start
        table = np.empty((len(rows), len(model.columns)), np.float32)
        for place, chunk in enumerate(chunks(rows)):
            table[place * CHUNK :][: len(chunk)] = scoring.inputs(model, cohort.study, cohort.patients.values, chunk)
        return torch.from_numpy(table), torch.from_numpy(cohort.patients.outcome[rows].astype(np.int64))

    def summed_loss(self, table: torch.Tensor, outcome: torch.Tensor, most: int | None = None) -> float:
        """With `most`, estimated from evenly spaced rows."""
        step = -(-len(outcome) // most) if most else 1
        if not len(outcome):
            return 0.0
        with torch.no_grad():
            margins = torch.cat([self.network.module(part) for part in table[::step].split(CHUNK)])
            return float(_loss(margins, outcome[::step])) * len(outcome)

    def descend(self, random: np.random.Generator) -> None:
        """Plain SGD. Weight decay spares biases and BatchNorm, so the mean prediction stays the event rate."""
        (table, outcome), settings, module = self.train, self.job.start.settings, self.network.module
        mu = self.job.strategy.mu if self.job.strategy.name == "fedprox" else 0.0
        anchors = [parameter.detach().clone() for parameter in self.parameters] if mu else []
        # With a single patient there are no batch statistics, so the running ones serve.
        module.train(settings.batch_norm and len(outcome) > 1)
        for batch in batches(len(outcome), settings, random):
            rows = torch.from_numpy(batch)
            loss = _loss(module(table.index_select(0, rows)), outcome.index_select(0, rows))
            gradients = torch.autograd.grad(loss, self.parameters)
            with torch.no_grad():
                for place, (parameter, gradient) in enumerate(zip(self.parameters, gradients, strict=True)):
                    if parameter.dim() > 1:
                        gradient.add_(parameter, alpha=settings.weight_decay)
                    if mu:
                        gradient.add_(parameter - anchors[place], alpha=mu)
                    parameter.sub_(gradient, alpha=settings.learning_rate)
        module.eval()


def local_update(cohort: Cohort, question: LocalUpdate) -> UpdateSums:
    if (
        question.resting
        and not cohort.plan.own_results
        and set(question.resting) != set(cohort.plan.hospitals("train"))
    ):
        raise Refusal(Reason.OWN_RESULTS)
    trainer = cohort.cached(Trainer, lambda: Trainer(cohort))
    vector, is_norm, own_layers = trainer.network.vector, trainer.network.is_norm, trainer.own_layers
    vector[:] = question.weights
    if own_layers and (layers := own_layers.before(question.round)) is not None:
        vector[is_norm] = layers
    # The training loss is only drawn, so a large hospital estimates it. The validation loss decides when to stop.
    losses = np.array([trainer.summed_loss(*trainer.train, most=8192), trainer.summed_loss(*trainer.validation)])
    patients = 0 if cohort.name in question.resting else len(trainer.train[1])
    if patients:
        trainer.descend(np.random.default_rng(salt("batches", cohort.settings.seed, cohort.name, question.round)))
        if own_layers:
            own_layers.save(question.round, vector[is_norm])
    weighted = to_fixed(patients * vector.astype(np.float64), WEIGHT_BITS)
    return UpdateSums(weighted, np.array(patients), to_fixed(losses, WEIGHT_BITS))


def keep_own_layers(cohort: Cohort, question: KeepOwnLayers) -> NothingSummed:
    OwnLayers(cohort.folder, cohort.shared(TRAINING, NetworkTraining).job).choose(question.round)
    return NothingSummed(np.array(1))
