"""Which local computation answers each declared question. Heavy libraries load only when a run needs them."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

from client.cohort import Cohort
from common.models.predictors import SavedModel
from common.protocol.policy import Reason, Refusal
from common.protocol.questions import averaging, evaluation, preparation, private, training
from common.protocol.questions.kinds import Question
from common.settings import BoostSettings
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
    evaluation.Importance: ("client.local.contributions", "importance"),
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
            import_module("common.models.networks")
        if any(isinstance(model, BoostSettings) for model in cohort.settings.tree_models):
            _function_for(training.Histograms)
        if cohort.settings.private:
            from client.answers.boosting.private import Releases

            Releases(cohort).require_budget()


def finish(cohort: Cohort, model: SavedModel) -> None:
    from client.local.own_results import keep

    keep(cohort, model)
