"""Rounds of local SGD until the validation loss stops falling: plain, as in the paper, or guided."""

import numpy as np

from common.analysis.fedavg.rounds import Averaged, as_linear, average, point_at, rarity, start_of_linear
from common.analysis.fitting import Fitted, Loss, Stopping, Task
from common.errors import NoFit
from common.models.design import Design
from common.models.predictors import LinearModel, NetworkModel
from common.protocol.questions.averaging import Guide, KeepOwnLayers, NetworkTraining
from common.protocol.questions.training import TRAINING
from common.settings import NetworkSettings, Strategy
from common.values import Array, Floats32, Value

_PRIOR = 15
"""Weight decay times patients: the more there are, the more the data may outweigh it."""
_ANCHOR_EVERY = 10
_CENTRING_STEPS = 8
_RISE = 1.002
_RETRIES, _MOST_RETRIES = 6, 40
_DIVERGED = 1.02
_CELLS_A_ROUND = 3


class NetworkFit(Value):
    weights: Floats32
    before: Floats32
    """The weights that the last round began with."""
    best: Floats32
    guide: Guide | None = None
    losses: tuple[Loss, ...] = ()
    stopping: Stopping = Stopping()


def _for_rarity(task: Task, settings: NetworkSettings, strategy: Strategy) -> tuple[NetworkSettings, Strategy]:
    curvature = rarity(task) if settings.adapt_to_rarity else 1
    decay = _PRIOR / task.prepared.patients if settings.weight_decay is None else settings.weight_decay * curvature
    scaled = {"learning_rate": (settings.learning_rate or 0) / curvature, "weight_decay": decay}
    return settings.model_copy(update=scaled), strategy.model_copy(update={"mu": strategy.mu * curvature})


def _require_a_crowd(task: Task, settings: NetworkSettings) -> None:
    """An uncorrected step is mostly the rows of its patients with the rarest outcome, so one must never be alone."""
    seen = len(task.federation.hospitals) * settings.steps * settings.batch_size
    rarest = task.prepared.classes[task.study.kind.needed_classes].min()
    patients, fewest = task.prepared.patients, task.settings.min_cell
    if not settings.epochs and fewest > 1 and seen < patients and rarest * seen < _CELLS_A_ROUND * fewest * patients:
        raise NoFit(
            "A round would often see only one patient with the rarest outcome, and its update would give that patient "
            "away. Raise model.batch_size or model.steps."
        )


def _initial(task: Task, design: Design, settings: NetworkSettings, line: LinearModel | None) -> NetworkModel:
    """It predicts as `line` does, or else the pooled class shares."""
    if settings.is_linear:
        return NetworkModel(design=design, settings=settings, weights=start_of_linear(task, design))
    from common.models.networks import Network

    linear = line.weights if line else None
    base = task.base_margins
    network = Network(settings, len(design.terms), len(base))
    network.draw_weights(task.settings.seed)
    network.predict_always(base if linear is None else 0 * base)
    return NetworkModel(design=design, settings=settings, weights=network.vector, linear=linear)


def _guide(task: Task, settings: NetworkSettings, weights: Array, pace: float) -> Guide:
    if settings.batch_norm:  # Only the pace applies.
        return Guide(anchor=[], gradient=[], pace=pace)
    return Guide(anchor=weights, gradient=point_at(task, weights).gradient, pace=pace)


def _guided_round(
    task: Task, settings: NetworkSettings, fraction: float, state: NetworkFit
) -> tuple[NetworkFit, Averaged]:
    """If the last round turns out to have raised the training loss, it is run again at half the pace."""
    round_, weights, guide = len(state.losses), state.weights, state.guide
    if guide is None or not round_ % _ANCHOR_EVERY:
        guide = _guide(task, settings, weights, min(2 * guide.pace, 1) if guide else 1)
    for retry in range(_MOST_RETRIES):
        averaged = average(task, round_, weights, None if round_ == settings.rounds else fraction, guide)
        # BatchNorm's running statistics can raise the loss a little at any pace.
        allowed = _RISE if retry < _RETRIES else _DIVERGED
        if not round_ or (averaged.loss.train or 0) <= allowed * (state.losses[-1].train or 0):
            break
        guide = _guide(task, settings, state.before, guide.pace / 2)
        weights = average(task, round_ - 1, state.before, fraction, guide).weights
    return state.model_copy(update={"weights": weights, "guide": guide}), averaged


def _centred(task: Task, weights: Array) -> Array:
    """With the last layer's intercepts refitted, which noisy steps leave astray: the mean risk is the event rate."""
    for _ in range(_CENTRING_STEPS):
        point = point_at(task, weights)
        step = np.linalg.lstsq(point.spread, point.excess, rcond=1e-4)[0].clip(-1, 1)
        weights = np.append(weights[: -len(step)], weights[-len(step) :] - step).astype(np.float32)
        if task.federation.exceeds(0.05, np.abs(step).max()):
            break
    return weights


def _verdict(state: NetworkFit, settings: NetworkSettings) -> tuple[str, ...]:
    """Stops a fit that diverged, and returns what is to be said of one that is unfinished."""
    losses = [loss.train or 0 for loss in state.losses]
    if losses[state.stopping.best] > _DIVERGED * min(losses[: state.stopping.best + 1]):
        raise NoFit(
            "Training diverged: the training loss rose instead of falling, so no model is kept. Lower "
            f"model.learning_rate{'' if state.guide else ', or use averaging=guided'}."
        )
    if state.stopping.best == settings.rounds and losses[-1] < 0.99 * losses[len(losses) * 9 // 10 - 1]:
        return ("Training is unfinished: the loss was still falling in the last round. Raise model.rounds.",)
    return ()


def fit(task: Task, design: Design, settings: NetworkSettings, strategy: Strategy, line: LinearModel | None) -> Fitted:
    """Guided, if there is a `line` to start from."""
    if not line or settings.batch_norm:
        _require_a_crowd(task, settings)
    settings, strategy = _for_rarity(task, settings, strategy)
    federation, start = task.federation, _initial(task, design, settings, line)
    # A guided network that stops too soon by chance is still the regression; one that never stops learns the noise.
    patience = settings.early_stopping if line else task.patience(settings.early_stopping)
    fraction = strategy.fraction
    state = NetworkFit(weights=start.weights, before=start.weights, best=start.weights)
    with federation.sharing(TRAINING, lambda: NetworkTraining(job=task.name, start=start, strategy=strategy)):
        for round_ in range(settings.rounds + 1):
            if line:
                state, (weights, loss) = _guided_round(task, settings, fraction, state)
            else:
                weights, loss = average(
                    task, round_, state.weights, None if round_ == settings.rounds else fraction, None
                )
            # From scratch, a few validation patients can by chance favour a model that has hardly begun to learn.
            stopping = state.stopping.after(round_, loss, patience if line or round_ >= patience else 0)
            state = state.model_copy(
                update={
                    "weights": weights,
                    "before": state.weights,
                    "best": state.weights if stopping.best == round_ else state.best,
                    "losses": (*state.losses, loss),
                    "stopping": stopping,
                }
            )
            if round_ >= 2 * patience and stopping.is_due(round_, patience):
                break
            task.progress(round_, settings.rounds)
        if strategy.name == "fedbn":
            federation.total(KeepOwnLayers(round=state.stopping.best))
        unfinished = _verdict(state, settings)
        best = _centred(task, state.best) if line else state.best
    return Fitted(
        model=as_linear(design, best) if settings.is_linear else start.model_copy(update={"weights": best}),
        rounds=state.stopping.best,
        losses=state.losses,
        # A guided network is never short of the logistic regression that it began as.
        notes=unfinished if line else task.stopping_notes(settings.early_stopping),
        alarms=() if line else unfinished,
    )
