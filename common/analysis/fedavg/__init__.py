"""Federated averaging (Zhou et al., Algorithm 1) on masked updates. FedProx and FedBN differ only at the hospitals.

Guided, it first fits logistic regression to convergence, and a network then learns what that leaves unexplained.
"""

from common.analysis.fedavg import descent, linear
from common.analysis.fedavg.axes import screen
from common.analysis.fitting import Fitted, Task
from common.analysis.shaping import shaped
from common.models.predictors import LinearModel
from common.settings import Candidate, NetworkSettings


def fit(task: Task, candidate: Candidate, settings: NetworkSettings) -> Fitted:
    strategy, guided = candidate.strategy, candidate.averaging == "guided"
    design = task.prepared.standardised(task.study, task.columns)
    design = shaped(task, design) if candidate.preprocess else design
    if not guided and len(design.terms) == len(task.columns):  # No number has forms to choose from.
        return descent.fit(task, design, settings, strategy, None)
    screened, is_the_model = screen(task, design), guided and settings.is_linear
    fitted = line = linear.fit(task, screened, settings if is_the_model else linear.on_its_defaults(settings), strategy)
    if not is_the_model:
        assert isinstance(line.model, LinearModel)
        fitted = descent.fit(task, line.model.design, settings, strategy, line.model if guided else None)
    ridge = line.ridge if guided else None
    return fitted.model_copy(update={"notes": (*screened.notes, *fitted.notes), "ridge": ridge})
