"""Federated averaging (Zhou et al., Algorithm 1) on masked updates. FedProx and FedBN differ only at the hospitals."""

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg

from common.networks import Network
from common.predictors import LinearModel, Model, NetworkModel
from common.questions.training import TRAINING, WEIGHT_BITS, KeepOwnLayers, LocalUpdate, NetworkTraining, UpdateSums
from common.settings import NetworkSettings, Strategy
from common.values import Array, Floats32, Value
from common.wire import addressed
from server.fitting import Fitted, Stopping, Task
from server.results import Loss

_LEAST_CURVATURE = 0.02


class State(Value):
    weights: Floats32
    best: Floats32
    losses: tuple[Loss, ...] = ()
    stopping: Stopping = Stopping()


def aggregate(strategy: FedAvg, round_: int, sums: UpdateSums) -> Array:
    """Single updates cannot be read, so the strategy gets their sum as one reply, weighted by all their patients."""
    patients = int(sums.patients)
    mean = np.ldexp(sums.weighted, -WEIGHT_BITS) / patients
    content = RecordDict({"arrays": ArrayRecord([mean]), "metrics": MetricRecord({"num-examples": patients})})
    arrays, _ = strategy.aggregate_train(round_, [Message(content, reply_to=addressed(RecordDict(), 0))])
    assert arrays is not None
    return arrays.to_numpy_ndarrays()[0].astype(np.float32)


def resting_hospitals(hospitals: tuple[str, ...], fraction: float, seed: int, round_: int) -> tuple[str, ...]:
    """All but m = max(C K, 1), drawn from the seed so that a resumed run draws the same."""
    working = max(int(fraction * len(hospitals) + 1e-9), 1)
    if working == len(hospitals):
        return ()
    return tuple(
        hospitals[place] for place in np.random.default_rng([seed, round_]).permutation(len(hospitals))[working:]
    )


def _for_rarity(task: Task, settings: NetworkSettings, strategy: Strategy) -> tuple[NetworkSettings, Strategy]:
    """The rarer the outcome, the flatter the loss: a fixed rate would crawl, and a fixed decay shrink the risks."""
    shares = task.prepared.classes / task.prepared.patients
    curvature = float(np.clip(2 * (1 - shares @ shares), _LEAST_CURVATURE, 1)) if settings.adapt_to_rarity else 1
    scaled = {"learning_rate": settings.learning_rate / curvature, "weight_decay": settings.weight_decay * curvature}
    return settings.model_copy(update=scaled), strategy.model_copy(update={"mu": strategy.mu * curvature})


def _initial(task: Task, settings: NetworkSettings) -> NetworkModel:
    base = task.prepared.base_margins()
    network = Network(settings, len(task.columns), len(base), task.federation.plan.settings.seed)
    network.predict_always(base)
    scaling = task.prepared.scaling(task.columns)
    return NetworkModel(columns=task.columns, scaling=scaling, settings=settings, weights=network.vector)


def _finished(start: NetworkModel, weights: Array) -> Model:
    """Plain logistic regression is saved as coefficients, so that prediction needs no torch."""
    if start.settings.name != "logistic" or start.settings.batch_norm:
        return start.model_copy(update={"weights": weights})
    margins = len(weights) // (len(start.columns) + 1)
    table = np.column_stack([weights[-margins:], weights[:-margins].reshape(margins, -1)])
    return LinearModel(columns=start.columns, scaling=start.scaling, weights=table)


def fit(task: Task, settings: NetworkSettings, strategy: Strategy) -> Fitted:
    settings, strategy = _for_rarity(task, settings, strategy)
    federation, start, flower = task.federation, _initial(task, settings), FedAvg()
    hospitals, seed, patience = (
        federation.hospitals,
        federation.plan.settings.seed,
        task.patience(settings.early_stopping),
    )
    state = task.checkpoint.get(task.state_name, State) or State(weights=start.weights, best=start.weights)
    with federation.sharing(TRAINING, lambda: NetworkTraining(job=task.name, start=start, strategy=strategy)):
        for round_ in range(len(state.losses), settings.rounds + 1):
            last = round_ == settings.rounds  # Only its loss is wanted.
            resting = hospitals if last else resting_hospitals(hospitals, strategy.fraction, seed, round_)
            sums = federation.total(LocalUpdate(round=round_, weights=state.weights, resting=resting))
            loss = task.mean_loss(np.ldexp(sums.losses, -WEIGHT_BITS).tolist())
            # A few validation patients can by chance favour a model that has hardly begun to learn.
            stopping = state.stopping.after(round_, loss, patience if round_ >= patience else 0)
            state = state.model_copy(
                update={
                    "weights": aggregate(flower, round_, sums) if sums.patients else state.weights,
                    "best": state.weights if stopping.best == round_ else state.best,
                    "losses": (*state.losses, loss),
                    "stopping": stopping,
                }
            )
            if stopping.is_due(round_, patience):
                break
            federation.progress(task.name, round_, settings.rounds)
            task.checkpoint.note(task.state_name, state.model_copy)
        if strategy.name == "fedbn":
            federation.total(KeepOwnLayers(round=state.stopping.best))
    notes = task.stopping_notes(settings.early_stopping)
    early, late = (loss.train or 0 for loss in (state.losses[len(state.losses) * 9 // 10 - 1], state.losses[-1]))
    if state.stopping.best == settings.rounds and late < 0.99 * early:
        notes += ("The loss was still falling in the last round. Raise model.rounds.",)
    return Fitted(model=_finished(start, state.best), rounds=state.stopping.best, losses=state.losses, notes=notes)
