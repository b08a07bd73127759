"""Federated averaging (Zhou et al., Algorithm 1) on masked updates. FedProx and FedBN differ only at the hospitals.

Guided, it first fits logistic regression to convergence, and a network then learns what that leaves unexplained.
"""

from common.analysis.fedavg import descent, linear
from common.analysis.fitting import Fitted, Task
from common.analysis.screening import screen
from common.analysis.shaping import shaped
from common.models.predictors import LinearModel
from common.settings import Candidate, NetworkSettings


def fit(task: Task, candidate: Candidate, settings: NetworkSettings) -> Fitted:
    strategy, guided = candidate.strategy, candidate.averaging == "guided"
    design = task.prepared.standardised(task.study, task.columns)
    screened = screen(task, shaped(task, design) if candidate.preprocess else design)
    design, is_the_model, ridge = screened.design, guided and settings.is_linear, None
    if not guided and len(set(design.places(task.study))) == len(design.terms):  # No number has forms to choose from.
        fitted = descent.fit(task, design, settings, strategy, None)
    else:
        fitted = linear.fit(task, screened, settings if is_the_model else linear.on_its_defaults(settings), strategy)
        line, ridge = fitted.model, fitted.ridge if guided else None
        if not is_the_model:
            assert isinstance(line, LinearModel)
            fitted = descent.fit(task, line.design, settings, strategy, line if guided else None)
    note = (
        "Given no weight of their own, since few or no training patients set them apart from the other variables: "
        f"{', '.join(screened.left_out)}."
    )
    notes = (note, *fitted.notes) if screened.left_out else fitted.notes
    return fitted.model_copy(update={"notes": notes, "ridge": ridge, "screened": screened})
