"""Which local computation answers each declared question. Heavy libraries load only when a run needs them."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

from client.cohort import Cohort
from common.policy import Reason, Refusal
from common.predictors import SavedModel
from common.questions import averaging, evaluation, preparation, private, training
from common.questions.kinds import Question
from common.settings import BoostSettings
from common.values import Array

_ANSWERS: dict[type[Question], tuple[str, str]] = {
    preparation.Flow: ("client.preparation", "flow"),
    preparation.Census: ("client.preparation", "census"),
    preparation.Moments: ("client.preparation", "moments"),
    preparation.Drift: ("client.preparation", "drift"),
    preparation.CountBelow: ("client.preparation", "count_below"),
    averaging.CrossProducts: ("client.averaging.products", "cross_products"),
    averaging.Gradient: ("client.averaging.training", "gradient"),
    averaging.LocalUpdate: ("client.averaging.training", "local_update"),
    averaging.KeepOwnLayers: ("client.averaging.training", "keep_own_layers"),
    training.NewtonStep: ("client.regression", "newton_step"),
    training.Histograms: ("client.boosting.histograms", "histograms"),
    private.Survey: ("client.boosting.private", "survey"),
    private.Leaves: ("client.boosting.private", "leaves"),
    evaluation.Tally: ("client.evaluation", "tally"),
    evaluation.Errors: ("client.evaluation", "errors"),
    evaluation.CalibrationStep: ("client.evaluation", "calibration_step"),
    evaluation.PlacementDifferences: ("client.evaluation", "placement_differences"),
    evaluation.Overlaps: ("client.evaluation", "overlaps"),
    evaluation.Importance: ("client.explanation", "importance"),
}


@cache
def _function_for(kind: type[Question]) -> Any:
    module, function = _ANSWERS[kind]
    return getattr(import_module(module), function)


def answer(cohort: Cohort, question: Question, among: Sequence[str] = ()) -> tuple[Array, ...]:
    """A share of noise suffices only in the sum over every training hospital, whatever else has been consented to."""
    if among and isinstance(question, private.Survey | private.Leaves):
        raise Refusal(Reason.OUT_OF_SCOPE)
    sums: tuple[Array, ...] = _function_for(type(question))(cohort, question)
    return sums


def get_ready(cohort: Cohort) -> None:
    """Load what training needs while the other hospitals are still reading their data, and check the budget."""
    if cohort.plan.roster[cohort.name].role == "train":
        if cohort.settings.needs_torch:
            import_module("common.networks")
        if any(isinstance(model, BoostSettings) for model in cohort.settings.tree_models):
            _function_for(training.Histograms)
        if cohort.settings.private:
            from client.boosting.private import Releases

            Releases(cohort).require_budget()


def finish(cohort: Cohort, model: SavedModel) -> None:
    from client.own_results import keep

    keep(cohort, model)
