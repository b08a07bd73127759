"""Federated averaging (Zhou et al., Algorithm 1) on masked updates. FedProx and FedBN differ only at the hospitals.

Guided, it first fits logistic regression to convergence, and a network then learns what that leaves unexplained.
"""

from common.predictors import Inputs
from common.settings import Candidate, NetworkSettings
from server.checkpoint import inner
from server.fedavg import linear, network
from server.fedavg.axes import Screened, screen
from server.fedavg.shaping import shaped
from server.fitting import Fitted, Task


def fit(task: Task, candidate: Candidate, settings: NetworkSettings) -> Fitted:
    def prepared() -> Inputs:
        inputs = Inputs(columns=task.columns, scaling=task.prepared.scaling(task.columns))
        return shaped(task, inputs) if candidate.preprocess else inputs

    step, strategy = task.checkpoint.step, candidate.strategy
    inputs = step(inner(task.name, "inputs"), Inputs, prepared)
    if candidate.averaging == "plain":
        return network.fit(task, inputs, settings, strategy, None)
    screened = step(inner(task.name, "axes"), Screened, lambda: screen(task, inputs))
    line = step(inner(task.name, "linear"), Fitted, lambda: linear.fit(task, screened, settings, strategy))
    fitted = line if settings.is_linear else network.fit(task, screened.inputs, settings, strategy, line)
    return fitted.model_copy(update={"notes": (*screened.notes, *fitted.notes), "ridge": line.ridge})
