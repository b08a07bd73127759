"""k-fold and leave-one-hospital-out validation of the development patients. Test patients take no part."""

from common.analysis.evaluation.measurement import Measured, find_grids, measure
from common.analysis.federation import Federation
from common.analysis.preparation import prepare
from common.analysis.training import train
from common.errors import NoFit
from common.models.predictors import Model
from common.protocol.questions.preparation import Slice
from common.protocol.questions.training import FOLD, Fold
from common.settings import Candidate

_MODEL = "fold model"


def _judge(federation: Federation, model: Model) -> Measured:
    which = Slice(predictor=_MODEL, part="test")
    federation.share(_MODEL, model)
    return measure(federation, find_grids(federation, [which]), {})[which]


def cross_validate(trainers: Federation, candidate: Candidate) -> dict[str, Measured | NoFit]:
    """Every learned step is repeated inside each fold: imputation, scaling, bins, selection and stopping."""
    count = trainers.settings.folds
    if count == "hospitals":
        if len(trainers.hospitals) < 2:
            raise NoFit("folds=hospitals needs at least two training hospitals.")
        folds = {name: Fold(hospital=name) for name in trainers.hospitals}
    else:
        folds = {str(index + 1): Fold(index=index) for index in range(count)}

    def run(name: str, fold: Fold) -> Measured | NoFit:
        trainers.share(FOLD, fold)
        inside = trainers.among(hospital for hospital in trainers.hospitals if hospital != fold.hospital)
        try:
            fitted = train(inside, prepare(inside), candidate, name)
        except NoFit as error:
            return error
        return _judge(trainers.among([fold.hospital]) if fold.hospital else trainers, fitted.model)

    results = {label: run(f"fold {label}", fold) for label, fold in folds.items()}
    trainers.share(FOLD, Fold())
    return results
