"""k-fold and leave-one-hospital-out validation of the development patients. Test patients take no part."""

import statistics
from collections.abc import Callable
from functools import partial

from common.analysis.evaluation.measurement import find_grids, measure
from common.analysis.federation import Federation
from common.analysis.preparation import NoFit, prepare
from common.analysis.training import train
from common.errors import ConsiliumError
from common.models.predictors import Model
from common.protocol.questions.preparation import Slice
from common.protocol.questions.training import FOLD, Fold
from common.settings import Candidate
from server.federation.checkpoint import Checkpoint
from server.publication.performance import performance
from server.results import FOLD_MEASURES, CrossValidation, FoldResult

_MODEL = "fold model"


def _judge(federation: Federation, model: Model) -> FoldResult:
    """Rounded, and with no counts or intervals: those of the folds and of the parts could be subtracted."""
    plan, which = federation.plan, Slice(predictor=_MODEL, part="test")
    federation.share(_MODEL, model)
    measured = measure(federation, find_grids(federation, [which]), {})[which]
    found = performance(measured, plan.study.classes, plan.settings.min_cell, brief=True)
    values = {name: getattr(found, name) for name in FOLD_MEASURES}
    shown = {name: None if value is None else round(value, 4) for name, value in values.items()}
    return FoldResult(**shown, empty=found.n == 0)


def _across(results: list[FoldResult], statistic: Callable[[list[float]], float]) -> FoldResult:
    known = {
        name: [value for result in results if (value := getattr(result, name)) is not None] for name in FOLD_MEASURES
    }
    return FoldResult(**{name: statistic(values) if len(values) > 1 else None for name, values in known.items()})


def cross_validate(trainers: Federation, candidate: Candidate, checkpoint: Checkpoint) -> CrossValidation:
    """Every learned step is repeated inside each fold: imputation, scaling, bins, selection and stopping."""
    count = trainers.plan.settings.folds
    if count == "hospitals":
        if len(trainers.hospitals) < 2:
            raise ConsiliumError("folds=hospitals needs at least two training hospitals.")
        folds = {name: Fold(hospital=name) for name in trainers.hospitals}
    else:
        folds = {str(index + 1): Fold(index=index) for index in range(count)}

    def run(name: str, fold: Fold) -> FoldResult:
        trainers.share(FOLD, fold)
        inside = trainers.among(hospital for hospital in trainers.hospitals if hospital != fold.hospital)
        try:
            fitted = train(inside, prepare(inside), candidate, checkpoint, name)
        except NoFit as error:
            return FoldResult(problem=str(error))
        return _judge(trainers.among([fold.hospital]) if fold.hospital else trainers, fitted.model)

    results = {
        label: checkpoint.step(f"fold {label}", FoldResult, partial(run, f"fold {label}", fold))
        for label, fold in folds.items()
    }
    trainers.share(FOLD, Fold())
    listed = list(results.values())
    return CrossValidation(folds=results, mean=_across(listed, statistics.mean), sd=_across(listed, statistics.stdev))
