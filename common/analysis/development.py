"""Everything that a run trains: its candidates, each hospital alone, and the folds of cross-validation."""

from typing import NamedTuple

from common.analysis.cross_validation import FoldOutcome, cross_validate
from common.analysis.federation import Federation
from common.analysis.fitting import Fitted
from common.analysis.overview import Overview
from common.analysis.preparation import Prepared, prepare, too_often_missing
from common.analysis.training import train
from common.analysis.updating import Recalibration, recalibrated, with_fills
from common.errors import NoFit
from common.models.predictors import Model
from common.settings import Candidate


class Development(NamedTuple):
    fitted: dict[str, Fitted]
    """By label, the main model first."""
    folds: dict[str, FoldOutcome]
    notes: list[str]
    prepared: Prepared | None = None
    before: Model | None = None
    """A saved model that the main one updates."""
    recalibration: Recalibration | None = None


def training_stage(label: str) -> str:
    return f"training {label}"


def _train(federation: Federation, prepared: Prepared, candidate: Candidate, label: str) -> Fitted:
    with federation.exchange.stage(training_stage(label)):
        return train(federation, prepared, candidate, label)


def train_candidates(trainers: Federation) -> Development:
    study, settings = trainers.study, trainers.settings
    prepared, notes = prepare(trainers, settings.open_parts[0]), []
    if settings.candidates and (dropped := sorted(too_often_missing(trainers, prepared))):
        names = ", ".join(study.features[index].name for index in dropped)
        notes.append(f"Left out as missing in over {study.max_missing:.0%} of patients: {names}.")
    fitted = {label: _train(trainers, prepared, candidate, label) for label, candidate in settings.candidates.items()}
    return Development(fitted, {}, notes, prepared)


def _from_saved(trainers: Federation, label: str, model: Model, overview: Overview) -> Development:
    if trainers.settings.only_judges:
        return Development({label: Fitted(model=model, rounds=0)}, {}, [])
    found = train_candidates(trainers)._replace(before=model)
    assert found.prepared
    if found.fitted:
        return found
    with trainers.exchange.stage(training_stage(label)):
        updated, recalibration = recalibrated(trainers, model, found.prepared, overview)
    return found._replace(fitted={label: Fitted(model=updated, rounds=0)}, recalibration=recalibration)


def develop(trainers: Federation, overview: Overview) -> Development:
    if saved := trainers.plan.saved:
        return _from_saved(trainers, saved.label, with_fills(saved, overview), overview)
    (fitted, _, notes, prepared, *_), settings = train_candidates(trainers), trainers.settings
    assert prepared
    main = next(iter(settings.candidates.values()))
    for name in trainers.hospitals if settings.local_baselines else ():
        alone, label = trainers.among([name]), f"{name} alone"
        try:
            fitted[label] = _train(alone, prepare(alone), main, label)
        except NoFit as error:
            notes.append(f"{name} cannot train a model alone. {error}")
    folds = cross_validate(trainers, prepared, main, next(iter(fitted.values())), overview) if settings.folds else {}
    failed = ((name, fold) for name, fold in folds.items() if isinstance(fold, NoFit))
    notes += [f"Fold {name} has no model, and is left out of the mean. {why}" for name, why in failed]
    if skipped := [name for name, fold in folds.items() if fold is None]:
        notes.append(
            f"Folds {', '.join(skipped)} were not run: beside the main fit, they would single out a few patients with "
            "a rare outcome. Use fewer folds."
        )
    return Development(fitted, folds, notes, prepared)
