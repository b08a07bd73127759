"""Which local computation answers each declared question. Heavy libraries load only when a run needs them."""

from functools import cache
from importlib import import_module
from typing import Any

from client.cohort import Cohort
from common.protocol.questions.averaging import Gradient, KeepOwnLayers, LocalUpdate
from common.protocol.questions.evaluation import (
    CalibrationStep,
    Errors,
    Importance,
    Overlaps,
    PlacementDifferences,
    Tally,
)
from common.protocol.questions.imputation import CodedProducts, ImputationStep
from common.protocol.questions.kinds import Question
from common.protocol.questions.numbers import BandMeans, Dispersion, Influences, OutcomeMoments, Residuals, SampleErrors
from common.protocol.questions.preparation import Between, Census, CountBelow, Drift, Flow, FoldCensus, Moments
from common.protocol.questions.private import Leaves, Survey
from common.protocol.questions.resampling import (
    HeldOutLoss,
    Refits,
    RiskSpread,
    SampleCalibration,
    SampleCounts,
    SampleRanks,
)
from common.protocol.questions.screening import Carriers, CrossProducts, Exceptions, Nesting, TermMoments
from common.protocol.questions.survival import (
    BandTotals,
    Concordance,
    FollowUp,
    RiskSets,
    SlopeStep,
    TimeCensus,
    TimeTrend,
)
from common.protocol.questions.training import Histograms, NewtonStep, PersonScores, Repeats
from common.settings import Settings
from common.values import Array

_ANSWERS: dict[type[Question], tuple[str, str]] = {
    Flow: ("client.answers.preparation", "flow"),
    Census: ("client.answers.preparation", "census"),
    Moments: ("client.answers.preparation", "moments"),
    Drift: ("client.answers.preparation", "drift"),
    Between: ("client.answers.preparation", "between"),
    CountBelow: ("client.answers.preparation", "count_below"),
    FoldCensus: ("client.answers.preparation", "fold_census"),
    CrossProducts: ("client.answers.screening", "cross_products"),
    Exceptions: ("client.answers.screening", "exceptions"),
    Nesting: ("client.answers.screening", "nesting"),
    Carriers: ("client.answers.screening", "carriers"),
    TermMoments: ("client.answers.screening", "term_moments"),
    Gradient: ("client.answers.averaging.training", "gradient"),
    LocalUpdate: ("client.answers.averaging.training", "local_update"),
    KeepOwnLayers: ("client.answers.averaging.training", "keep_own_layers"),
    NewtonStep: ("client.answers.regression.newton", "newton_step"),
    Repeats: ("client.answers.regression.newton", "repeats"),
    PersonScores: ("client.answers.regression.newton", "person_scores"),
    ImputationStep: ("client.answers.regression.imputation", "imputation_step"),
    CodedProducts: ("client.answers.regression.imputation", "coded_products"),
    Refits: ("client.answers.regression.refits", "refits"),
    HeldOutLoss: ("client.answers.regression.refits", "held_out_loss"),
    SampleCounts: ("client.answers.regression.samples", "sample_counts"),
    SampleRanks: ("client.answers.regression.samples", "sample_ranks"),
    SampleCalibration: ("client.answers.regression.samples", "sample_calibration"),
    RiskSpread: ("client.answers.regression.samples", "risk_spread"),
    Histograms: ("client.answers.boosting.histograms", "histograms"),
    Survey: ("client.answers.boosting.private", "survey"),
    Leaves: ("client.answers.boosting.private", "leaves"),
    TimeTrend: ("client.answers.regression.newton", "time_trend"),
    TimeCensus: ("client.answers.survival", "time_census"),
    BandTotals: ("client.answers.survival", "band_totals"),
    FollowUp: ("client.answers.survival", "follow_up"),
    RiskSets: ("client.answers.survival", "risk_sets"),
    Concordance: ("client.answers.survival", "concordance"),
    SlopeStep: ("client.answers.survival", "slope_step"),
    OutcomeMoments: ("client.answers.numbers", "response_moments"),
    Residuals: ("client.answers.numbers", "residuals"),
    Influences: ("client.answers.numbers", "influences"),
    BandMeans: ("client.answers.numbers", "band_means"),
    Dispersion: ("client.answers.regression.newton", "dispersion"),
    SampleErrors: ("client.answers.regression.samples", "sample_errors"),
    Tally: ("client.answers.evaluation", "tally"),
    Errors: ("client.answers.evaluation", "errors"),
    CalibrationStep: ("client.answers.evaluation", "calibration_step"),
    PlacementDifferences: ("client.answers.evaluation", "placement_differences"),
    Overlaps: ("client.answers.evaluation", "overlaps"),
    Importance: ("client.answers.importance", "importance"),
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
        _function_for(Histograms)
    if settings.private:
        _function_for(Leaves)
