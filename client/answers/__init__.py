"""Which local computation answers each declared question. Heavy libraries load only when a run needs them."""

from functools import cache
from importlib import import_module
from typing import Any

from client.cohort import Cohort
from common.protocol.questions import averaging, evaluation, preparation, private, training
from common.protocol.questions.kinds import Question
from common.settings import Settings
from common.values import Array

_ANSWERS: dict[type[Question], tuple[str, str]] = {
    preparation.Flow: ("client.answers.preparation", "flow"),
    preparation.Census: ("client.answers.preparation", "census"),
    preparation.Moments: ("client.answers.preparation", "moments"),
    preparation.Drift: ("client.answers.preparation", "drift"),
    preparation.CountBelow: ("client.answers.preparation", "count_below"),
    averaging.CrossProducts: ("client.answers.averaging.products", "cross_products"),
    averaging.Gradient: ("client.answers.averaging.training", "gradient"),
    averaging.LocalUpdate: ("client.answers.averaging.training", "local_update"),
    averaging.KeepOwnLayers: ("client.answers.averaging.training", "keep_own_layers"),
    training.NewtonStep: ("client.answers.regression", "newton_step"),
    training.Histograms: ("client.answers.boosting.histograms", "histograms"),
    private.Survey: ("client.answers.boosting.private", "survey"),
    private.Leaves: ("client.answers.boosting.private", "leaves"),
    evaluation.Tally: ("client.answers.evaluation", "tally"),
    evaluation.Errors: ("client.answers.evaluation", "errors"),
    evaluation.CalibrationStep: ("client.answers.evaluation", "calibration_step"),
    evaluation.PlacementDifferences: ("client.answers.evaluation", "placement_differences"),
    evaluation.Overlaps: ("client.answers.evaluation", "overlaps"),
    evaluation.Importance: ("client.answers.importance", "importance"),
}


@cache
def _function_for(kind: type[Question]) -> Any:
    module, function = _ANSWERS[kind]
    return getattr(import_module(module), function)


def answer(cohort: Cohort, question: Question) -> tuple[Array, ...]:
    """Exact, and so not yet fit to leave."""
    sums: tuple[Array, ...] = _function_for(type(question))(cohort, question)
    return sums


def load_libraries(settings: Settings) -> None:
    """What training needs, while the other hospitals are still reading their data."""
    if settings.needs_torch:
        import_module("common.models.networks")
    if settings.exact_tree_models:
        import_module("common.study.outcome_kernels")
        _function_for(training.Histograms)
    if settings.private:
        _function_for(private.Leaves)
