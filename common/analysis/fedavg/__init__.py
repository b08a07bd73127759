"""Federated averaging (Zhou et al., Algorithm 1) on masked updates. FedProx and FedBN differ only at the hospitals.

Guided, it first fits logistic regression to convergence, and a network then learns what that leaves unexplained.
"""

from common.analysis.fedavg import descent, linear
from common.analysis.fedavg.axes import Screened, screen
from common.analysis.fitting import Fitted, Task
from common.analysis.shaping import shaped
from common.models.predictors import Inputs, LinearModel
from common.settings import Candidate, NetworkSettings
from server.federation.checkpoint import inner


def fit(task: Task, candidate: Candidate, settings: NetworkSettings) -> Fitted:
    def prepared() -> Inputs:
        inputs = Inputs(columns=task.columns, scaling=task.prepared.scaling(task.columns))
        return shaped(task, inputs) if candidate.preprocess else inputs

    step, strategy, guided = task.checkpoint.step, candidate.strategy, candidate.averaging == "guided"
    inputs = step(inner(task.name, "inputs"), Inputs, prepared)
    if not guided and len(set(inputs.columns)) == len(inputs.columns):  # No number has forms to choose from.
        return descent.fit(task, inputs, settings, strategy, None)
    screened = step(inner(task.name, "axes"), Screened, lambda: screen(task, inputs))
    is_the_model = guided and settings.is_linear
    fitted = line = linear.fit(task, screened, settings if is_the_model else linear.on_its_defaults(settings), strategy)
    if not is_the_model:
        assert isinstance(line.model, LinearModel)
        inputs = Inputs(columns=line.model.columns, scaling=line.model.scaling)
        fitted = descent.fit(task, inputs, settings, strategy, line.model if guided else None)
    ridge = line.ridge if guided else None
    return fitted.model_copy(update={"notes": (*screened.notes, *fitted.notes), "ridge": ridge})
