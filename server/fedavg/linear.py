"""Logistic regression by FedAvg, to the optimum of the pooled patients, however they are spread.

A round asks for the pooled gradient, and then for local steps that are corrected by it (as in Shamir et al.'s DANE)
and taken in whitened coordinates. So the rounds stand still only where the pooled gradient is 0.
"""

import numpy as np

from common.curvature import Axes, Curvature, slopes_and_intercepts
from common.predictors import NetworkModel
from common.questions.averaging import Guide, NetworkTraining
from common.questions.training import TRAINING
from common.settings import NetworkSettings, Strategy
from common.values import Floats, Floats32, Value
from server.checkpoint import inner
from server.fedavg.axes import Screened
from server.fedavg.rounds import Point, as_linear, average, point_at, rarity, start_of_linear
from server.fitting import Fitted, Stopping, Task
from server.preparation import NoFit
from server.results import Loss

_PACE = 1.3
"""Newton steps in a round. Local curvature brakes them to about 0.8; past 2, a hospital that has none would diverge."""
_REMEMBERED = 12
_MOST_ROUNDS = 200
"""Before a network, and for a fit that `rounds` would cut short far from its optimum."""
_LAST_ROUND_TO_TUNE = 30
_CLOSE, _CLOSE_ENOUGH = 0.003, 0.1
"""To the optimum, in summed log-likelihood. The first is under a tenth of a standard error."""
_FAR = 0.003
"""From the optimum, as a share of the loss."""


class State(Value):
    point: Point
    best: Floats32
    ridge: float
    settled: bool
    """Whether the ridge is final."""
    pace: float
    moves: Floats
    changes: Floats
    losses: tuple[Loss, ...]
    stopping: Stopping = Stopping()

    @property
    def curvature(self) -> Curvature:
        return Curvature(spread=self.point.spread, ridge=self.ridge, moves=self.moves, changes=self.changes)

    def objective(self, point: Point) -> float:
        return (point.loss.train or 0) + float(self.curvature.penalty(point.weights) @ point.weights) / 2

    def left_to_gain(self, axes: Axes) -> float:
        gradient = self.point.gradient + self.curvature.penalty(self.point.weights)
        return float(gradient @ self.curvature.newton(axes)(gradient)) / 2

    def is_finished(self, axes: Axes, patients: int) -> bool:
        """Near the optimum, rounds that keep being undone mean that only the rounding of the sums is left."""
        close = _CLOSE if self.pace > _PACE / 4 else _CLOSE_ENOUGH
        return self.pace < 1e-6 or (self.settled and patients * self.left_to_gain(axes) < close)

    def is_far(self, axes: Axes, patients: int) -> bool:
        return self.left_to_gain(axes) > max(1 / patients, _FAR * self.objective(self.point))

    def after(self, trial: Point) -> "State":
        """A round that raised the loss is undone, and the pace halved. It has still shown the curvature."""
        better = self.objective(trial) <= self.objective(self.point)
        move, change = trial.weights - self.point.weights, trial.gradient - self.point.gradient
        point = trial if better else self.point
        update = {
            "point": point,
            "pace": min(2 * self.pace, _PACE) if better else self.pace / 2,
            "moves": np.vstack([self.moves, move])[-_REMEMBERED:],
            "changes": np.vstack([self.changes, change])[-_REMEMBERED:],
            "losses": (*self.losses, point.loss),
        }
        return self.model_copy(update=update)


def likeliest_ridge(state: State, axes: Axes, patients: int) -> float:
    """The one with the largest marginal likelihood (MacKay, 1992), were the loss as quadratic as it looks from here."""
    sizes, outcomes = state.curvature.outcome_axes()
    weights, gradient = (
        axes.along(outcomes.T @ slopes_and_intercepts(vector, len(outcomes))[0]).ravel()
        for vector in (state.point.weights, state.point.gradient)
    )
    information = patients * np.outer(sizes, axes.variances).ravel()
    pull = information * weights - patients * gradient
    # At the strongest, the columns together are still expected to move the log-odds by about 0.2.
    ridges = np.geomspace(1e-3, 25 * max(axes.variances.sum(), 1), 400)
    evidence = [(pull**2 / (information + ridge) - np.log1p(information / ridge)).sum() for ridge in ridges]
    return float(ridges[np.argmax(evidence)]) / patients


def _tuned(state: State, axes: Axes, patients: int) -> State:
    """The ridge follows the weights until both have come to rest."""
    ridge = likeliest_ridge(state, axes, patients)
    steady = abs(np.log(ridge / state.ridge)) < 0.1 and patients * state.left_to_gain(axes) < 0.25
    if steady or len(state.losses) > _LAST_ROUND_TO_TUNE:
        return state.model_copy(update={"settled": True})
    return state.model_copy(update={"ridge": ridge})


def _start(task: Task, start: NetworkModel) -> State:
    settings, point, none = start.settings, point_at(task, start.weights), np.empty((0, len(start.weights)))
    decay, rate = settings.weight_decay, settings.learning_rate
    return State(
        point=point,
        best=start.weights,
        ridge=1e-12 if decay is None else decay * (rarity(task) if settings.adapt_to_rarity else 1),
        settled=decay is not None,
        pace=min(rate * settings.steps, _PACE) if rate else _PACE,
        moves=none,
        changes=none,
        losses=(point.loss,),
    )


def _for_a_network(settings: NetworkSettings) -> NetworkSettings:
    """A network's own settings are for its layers."""
    own = {"rounds": _MOST_ROUNDS, "early_stopping": 0, "learning_rate": None, "weight_decay": None}
    return settings.model_copy(update={"name": "logistic", "hidden": (), "batch_norm": False, **own})


def fit(task: Task, screened: Screened, settings: NetworkSettings, strategy: Strategy) -> Fitted:
    if not settings.is_linear:
        settings = _for_a_network(settings)
    if strategy.name == "fedbn":
        strategy = strategy.model_copy(update={"name": "fedavg"})
    inputs, axes, patients, name = screened.inputs, screened.axes, task.prepared.patients, inner(task.name, "linear")
    start = NetworkModel(**dict(inputs), settings=settings, weights=start_of_linear(task, inputs))
    patience = task.patience(settings.early_stopping)
    training = NetworkTraining(job=name, start=start, strategy=strategy, axes=axes)
    with task.federation.sharing(TRAINING, lambda: training):
        state = task.checkpoint.get(inner(name, "state"), State) or _start(task, start)
        for round_ in range(len(state.losses), max(settings.rounds, _MOST_ROUNDS) + 1):
            if not state.settled:
                state = _tuned(state, axes, patients)
            if state.is_finished(axes, patients) or state.stopping.is_due(round_ - 1, patience):
                break
            if round_ > settings.rounds and not state.is_far(axes, patients):
                break
            here = state.point
            guide = Guide(anchor=here.weights, gradient=here.gradient, pace=state.pace, curvature=state.curvature)
            state = state.after(point_at(task, average(task, round_, here.weights, strategy.fraction, guide).weights))
            stopping = state.stopping.after(round_, state.point.loss, patience if round_ >= patience else 0)
            best = state.point.weights if stopping.best == round_ else state.best
            state = state.model_copy(update={"stopping": stopping, "best": best})
            task.federation.progress(task.name, round_, settings.rounds)
            task.checkpoint.note(inner(name, "state"), state.model_copy)
    rounds, notes = len(state.losses) - 1, task.stopping_notes(settings.early_stopping)
    if state.is_far(axes, patients) and not state.stopping.is_due(rounds, patience):
        raise NoFit(
            f"Logistic regression was still far from its best fit after {rounds} rounds, so no model is kept. "
            "Leave the settings of model and strategy at their defaults, or try model=glm model.ridge=1."
        )
    if rounds > settings.rounds:
        notes += (f"At model.rounds={settings.rounds} the fit was far from its best, so it went on to round {rounds}.",)
    return Fitted(
        model=as_linear(inputs, state.best),
        rounds=state.stopping.best,
        losses=state.losses,
        ridge=state.ridge * patients,
        notes=notes,
    )
