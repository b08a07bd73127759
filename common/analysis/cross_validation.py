"""k-fold and leave-one-hospital-out validation of the development patients. Test patients take no part."""

import numpy as np

from common.analysis.evaluation.following import follow
from common.analysis.evaluation.measurement import Measured, find_grids, measure
from common.analysis.evaluation.numbers import measure_numbers
from common.analysis.federation import Federation
from common.analysis.fitting import Fitted
from common.analysis.moments import few_have
from common.analysis.overview import Overview
from common.analysis.preparation import Prepared, prepare
from common.analysis.training import train
from common.errors import NoFit
from common.models.predictors import Model
from common.privacy.small_counts import withheld_rows
from common.protocol.questions.preparation import FoldCensus, Slice
from common.protocol.questions.training import FOLD, Fold
from common.settings import Candidate
from common.study.outcome_numbers import NumberOutcome
from common.values import Array

_MODEL = "fold model"
_CELLS_A_FOLD = 3

FoldOutcome = Measured | NoFit | None
"""None for a fold that was not run."""


def _judge(federation: Federation, model: Model, overview: Overview) -> Measured:
    which = Slice(predictor=_MODEL, part="test")
    federation.share(_MODEL, model)
    if overview.outcome and isinstance(federation.study.kind, NumberOutcome):
        return measure_numbers(federation, [which], overview.outcome.scaling).measured[which]
    following = follow(federation, overview.grid, [which])
    return measure(federation, find_grids(federation, [which]), {}, following=following)[which]


def _safeguards(trainers: Federation, prepared: Prepared, count: int) -> tuple[Array, Array]:
    """Which folds to skip, and which features not to sum. The main fit's sums less a fold's are of the fold alone."""
    min_cell = trainers.settings.min_cell
    if min_cell > 1 and prepared.patients < _CELLS_A_FOLD * min_cell * count:
        raise NoFit(
            f"With folds={count}, a fold would hold fewer than {_CELLS_A_FOLD * min_cell} training patients, and sums "
            "over it would say too much of them. Use fewer folds."
        )
    counts = trainers.total(FoldCensus())
    return withheld_rows(counts.classes, min_cell), few_have(counts.present, min_cell)


def cross_validate(
    trainers: Federation, prepared: Prepared, candidate: Candidate, main: Fitted, overview: Overview
) -> dict[str, FoldOutcome]:
    """Every step that learns from outcomes is repeated inside each fold, as are imputation, scaling and bins."""
    count = trainers.settings.folds
    if count == "hospitals":
        if len(trainers.hospitals) < 2:
            raise NoFit("folds=hospitals needs at least two training hospitals.")
        folds = {name: Fold(hospital=name) for name in trainers.hospitals}
        skipped, borrowed, precedent = np.zeros(len(folds), bool), None, None
    else:
        folds = {str(index + 1): Fold(index=index) for index in range(count)}
        skipped, sparse = _safeguards(trainers, prepared, count)
        borrowed, precedent = (prepared.spread, sparse), main

    def run(name: str, fold: Fold) -> FoldOutcome:
        trainers.share(FOLD, fold)
        inside = trainers.among(hospital for hospital in trainers.hospitals if hospital != fold.hospital)
        try:
            fitted = train(inside, prepare(inside, borrowed=borrowed), candidate, name, precedent)
        except NoFit as error:
            return error
        return _judge(trainers.among([fold.hospital]) if fold.hospital else trainers, fitted.model, overview)

    pairs = zip(folds.items(), skipped, strict=True)
    results = {label: None if skip else run(f"fold {label}", fold) for (label, fold), skip in pairs}
    trainers.share(FOLD, Fold())
    return results
