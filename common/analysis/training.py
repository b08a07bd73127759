"""From a candidate's settings to its fitted model: the choice of columns, then of the algorithm."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module

from common.analysis.explanation import pooled_importance
from common.analysis.familiarity import informed
from common.analysis.federation import Federation
from common.analysis.fitting import Fitted, Task
from common.analysis.outcome_learning import learning
from common.analysis.prediction_intervals import with_interval
from common.analysis.preparation import Prepared, usable_columns
from common.settings import BoostSettings, Candidate, GlmSettings, NetworkSettings, Settings
from common.study.outcome_numbers import NumberOutcome

_RANKED_PATIENTS = 10_000


def algorithm_for(candidate: Candidate) -> Callable[[Task], Fitted]:
    """torch and numba load only when a run needs them."""
    model = candidate.model
    if isinstance(model, NetworkSettings):
        from common.analysis import fedavg

        return partial(learning, algorithm=partial(fedavg.fit, candidate=candidate, settings=model))
    if isinstance(model, GlmSettings):
        from common.analysis import regression

        return partial(regression.fit, candidate=candidate, settings=model)
    if isinstance(model, BoostSettings):
        from common.analysis.boosting import exact

        return partial(learning, algorithm=partial(exact.fit, settings=model))
    from common.analysis.boosting import private

    return partial(private.fit, settings=model)


def load_algorithms(settings: Settings) -> None:
    for candidate in settings.candidates.values():
        algorithm_for(candidate)
    if settings.needs_torch:
        import_module("common.models.networks")


def _top_features(task: Task, count: int) -> list[int]:
    """Nan et al., section 3: by mean absolute TreeSHAP over the training patients, summed over the classes."""
    from common.analysis.boosting import exact

    trees = learning(
        replace(task, name=f"{task.name}: ranking"), partial(exact.fit, settings=task.settings.ranking)
    ).model
    share = max(task.settings.explain.patients, _RANKED_PATIENTS) / task.prepared.patients
    return list(pooled_importance(task.federation, trees, "train", share, keep=False).by_feature)[:count]


def train(
    federation: Federation, prepared: Prepared, candidate: Candidate, name: str, precedent: Fitted | None = None
) -> Fitted:
    study, saved = federation.study, federation.plan.saved
    features, every, columns = study.features, study.columns, usable_columns(federation, prepared, candidate.features)
    if saved or candidate.formula:
        used = saved.model.design.features if saved else study.formula(str(candidate.formula)).features
        columns = tuple(place for place in columns if every[place].feature in used)
    task = Task(
        federation,
        prepared,
        columns,
        name,
        None if candidate.top_k else precedent,
        saved.model.design if saved else None,
    )
    selected: tuple[str, ...] = ()
    if candidate.top_k is not None and candidate.top_k < len({every[place].feature for place in task.columns}):
        top = _top_features(task, candidate.top_k)
        task = replace(task, columns=tuple(place for place in task.columns if every[place].feature in top))
        selected = tuple(features[index].name for index in top)
    fitted = algorithm_for(candidate)(task)
    model = informed(task, fitted.model)
    if isinstance(study.kind, NumberOutcome) and not precedent:
        model = with_interval(federation, prepared, model, fitted.estimates.beta.size if fitted.estimates else None)
    return fitted.model_copy(update={"model": model, "selected": selected})
