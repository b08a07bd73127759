"""Logistic regression by FedAvg, to the optimum of the pooled patients, however they are spread.

A round asks for the pooled gradient, and then for local steps that are corrected by it (as in Shamir et al.'s DANE)
and taken in whitened coordinates. So the rounds stand still only where the pooled gradient is 0.
"""

import numpy as np

from common.analysis.fedavg.pruning import needed_forms
from common.analysis.fedavg.ridge import expected_deviance, first_ridge, likelier_ridge
from common.analysis.fedavg.rounds import Point, as_linear, average, point_at, rarity, start_of_linear
from common.analysis.fitting import Fitted, Loss, Screened, Stopping, Task
from common.errors import NoFit
from common.models.curvature import Axes, Curvature, restricted, slopes_and_intercepts
from common.models.design import Design
from common.models.predictors import NetworkModel
from common.protocol.questions.averaging import Guide, NetworkTraining
from common.protocol.questions.training import TRAINING
from common.settings import NetworkSettings, Strategy
from common.values import Array, Floats, Floats32, Value

_PACE = 1.3
"""Newton steps in a round. Local curvature brakes them to about 0.8; past 2, a hospital that has none would diverge."""
_REMEMBERED = 12
_MOST_ROUNDS = 200
"""Before a network, and for a fit that `rounds` would cut short far from its optimum."""
_ROUNDS_A_RIDGE, _LAST_ROUND_TO_TUNE = 8, 120
_CLOSE, _CLOSE_ENOUGH = 0.003, 0.1
"""To the optimum, in summed log-likelihood. The first is under a tenth of a standard error."""
_CAUGHT_UP, _CLEARLY = 1.0, 6.0
"""In log-likelihood, and in deviance."""
_FAR = 0.003
"""From the optimum, as a share of the loss."""


class LinearFit(Value):
    free: Floats
    point: Point
    best: Floats32
    ridge: float
    settled: bool
    """Whether the ridge is final."""
    tried: tuple[tuple[float, float], ...] = ()
    """Each ridge so far, after its expected deviance."""
    tuned_at: int = 0
    pace: float
    moves: Floats
    changes: Floats
    losses: tuple[Loss, ...]
    stopping: Stopping = Stopping()

    @property
    def curvature(self) -> Curvature:
        return Curvature(
            spread=self.point.spread, free=self.free, ridge=self.ridge, moves=self.moves, changes=self.changes
        )

    def objective(self, point: Point) -> float:
        return (point.loss.train or 0) + float(self.curvature.penalty(point.weights) @ point.weights) / 2

    def left_to_gain(self, axes: Axes) -> float:
        gradient = self.point.gradient + self.curvature.penalty(self.point.weights)
        return float(gradient @ self.curvature.newton(axes)(gradient)) / 2

    def is_finished(self, task: Task, axes: Axes) -> bool:
        """Near the optimum, rounds that keep being undone mean that only the rounding of the sums is left."""
        close = (_CLOSE if self.pace > _PACE / 4 else _CLOSE_ENOUGH) / task.prepared.patients
        return self.pace < 1e-6 or (self.settled and task.federation.exceeds(close, self.left_to_gain(axes)))

    def is_far(self, task: Task, axes: Axes) -> bool:
        far = max(1 / task.prepared.patients, _FAR * self.objective(self.point))
        return task.federation.exceeds(self.left_to_gain(axes), far)

    def after(self, task: Task, trial: Point) -> LinearFit:
        """A round that raised the loss is undone, and the pace halved. It has still shown the curvature."""
        better = not task.federation.exceeds(self.objective(trial), self.objective(self.point), 1e-12)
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


def _tuned(task: Task, state: LinearFit, axes: Axes) -> LinearFit:
    """The ridge moves whenever the weights have caught up with it, until both are at rest.

    The marginal likelihood takes all directions to be alike, and would give up a strong signal between two close
    variables for the sake of many weak ones. So the ridge goes back if it has come to predict clearly worse.
    """
    federation, classes, patients = task.federation, task.prepared.classes, task.prepared.patients
    if len(state.losses) > _LAST_ROUND_TO_TUNE:
        return state.model_copy(update={"settled": True})
    lags = federation.exceeds(patients * state.left_to_gain(axes), _CAUGHT_UP if state.tried else _CLOSE_ENOUGH)
    if lags and len(state.losses) - state.tuned_at < _ROUNDS_A_RIDGE:
        return state
    tried = (
        *state.tried,
        (expected_deviance(state.point, state.curvature, axes, task.study.kind, classes), state.ridge),
    )
    ridge = likelier_ridge(federation, state.point, state.curvature, axes, patients)
    if lags or federation.exceeds(abs(np.log(ridge / state.ridge)), 0.2):
        return state.model_copy(update={"ridge": ridge, "tried": tried, "tuned_at": len(state.losses)})
    least, best = tried[federation.least(np.array(tried)[:, 0])]
    clearly_worse = federation.exceeds(state.ridge, best) and federation.exceeds(tried[-1][0], least + _CLEARLY)
    return state.model_copy(update={"settled": True, "ridge": best if clearly_worse else state.ridge})


def _start(task: Task, start: NetworkModel, earlier: LinearFit | None) -> LinearFit:
    settings, point, none = start.settings, point_at(task, start.weights), np.empty((0, len(start.weights)))
    decay, rate = settings.weight_decay, settings.learning_rate
    if earlier:
        ridge = earlier.ridge
    elif decay is None:
        ridge = first_ridge(len(start.design.terms), task.study.kind, task.prepared.classes) / task.prepared.patients
    else:
        ridge = decay * (rarity(task) if settings.adapt_to_rarity else 1)
    losses = (*(earlier.losses[:-1] if earlier else ()), point.loss)
    return LinearFit(
        free=task.study.kind.free_directions(),
        point=point,
        best=start.weights,
        ridge=ridge,
        settled=decay is not None or earlier is not None,
        pace=min(rate * settings.steps, _PACE) if rate else _PACE,
        moves=none,
        changes=none,
        losses=losses,
        stopping=Stopping(best=len(losses) - 1),
    )


def on_its_defaults(settings: NetworkSettings) -> NetworkSettings:
    """For a regression that only prepares for another model, whose own settings are for that."""
    own = {"rounds": _MOST_ROUNDS, "early_stopping": 0, "learning_rate": None, "weight_decay": None}
    return settings.model_copy(update={"name": "logistic", "hidden": (), "batch_norm": False, **own})


def _converge(task: Task, training: NetworkTraining, axes: Axes, earlier: LinearFit | None) -> LinearFit:
    settings = training.start.settings
    patience = task.patience(settings.early_stopping)
    with task.federation.sharing(TRAINING, lambda: training):
        state = _start(task, training.start, earlier)
        for round_ in range(len(state.losses), max(settings.rounds, _MOST_ROUNDS) + 1):
            if not state.settled:
                state = _tuned(task, state, axes)
            if state.is_finished(task, axes) or state.stopping.is_due(round_ - 1, patience):
                break
            if round_ > settings.rounds and state.settled and not state.is_far(task, axes):
                break
            here, fraction = state.point, training.strategy.fraction
            guide = Guide(anchor=here.weights, gradient=here.gradient, pace=state.pace, curvature=state.curvature)
            state = state.after(task, point_at(task, average(task, round_, here.weights, fraction, guide).weights))
            stopping = state.stopping.after(round_, state.point.loss, patience if round_ >= patience else 0)
            best = state.point.weights if stopping.best == round_ else state.best
            state = state.model_copy(update={"stopping": stopping, "best": best})
            task.progress(round_, settings.rounds)
    if state.is_far(task, axes) and not state.stopping.is_due(len(state.losses) - 1, patience):
        raise NoFit(
            f"Logistic regression was still far from its best fit after {len(state.losses) - 1} rounds, so no model is "
            "kept. Leave the settings of model and strategy at their defaults, or try model=glm model.ridge=1."
        )
    return state


def fit(task: Task, screened: Screened, settings: NetworkSettings, strategy: Strategy) -> Fitted:
    """With every form of every number, and then with those that it needs."""
    if strategy.name == "fedbn":
        strategy = strategy.model_copy(update={"name": "fedavg"})

    def converged(design: Design, covariance: Array, weights: Array, earlier: LinearFit | None) -> LinearFit:
        start = NetworkModel(design=design, settings=settings, weights=task.federation.as_float32(weights))
        training = NetworkTraining(job=task.name, start=start, strategy=strategy, covariance=covariance)
        return _converge(task, training, Axes.of(covariance), earlier)

    design, covariance, patients = screened.design, screened.covariance, task.prepared.patients
    state = converged(design, covariance, start_of_linear(task, design), None)
    slopes, intercepts = slopes_and_intercepts(state.best, task.study.kind.margins)
    kept, slopes = needed_forms(task, design.places(task.study), slopes, Axes.of(covariance), state.curvature)
    if len(kept) < len(design.terms):
        design = design.only(kept)
        state = converged(design, restricted(covariance, kept), np.append(slopes, intercepts), state)
    notes = task.stopping_notes(settings.early_stopping)
    if (rounds := len(state.losses) - 1) > settings.rounds:
        notes += (f"At model.rounds={settings.rounds} the fit was unfinished, so it went on to round {rounds}.",)
    model, ridge = as_linear(design, state.best), state.ridge * patients
    return Fitted(model=model, rounds=state.stopping.best, losses=state.losses, ridge=ridge, notes=notes)
