"""Everything that a run trains: its candidates, each hospital alone, and the folds of cross-validation."""

from typing import NamedTuple

from common.analysis.cross_validation import FoldOutcome, cross_validate
from common.analysis.federation import Federation
from common.analysis.fitting import Fitted
from common.analysis.preparation import Prepared, prepare, too_often_missing
from common.analysis.training import train
from common.errors import NoFit
from common.settings import Candidate


class Development(NamedTuple):
    fitted: dict[str, Fitted]
    """By label, the main model first."""
    folds: dict[str, FoldOutcome]
    notes: list[str]


def training_stage(label: str) -> str:
    return f"training {label}"


def _train(federation: Federation, prepared: Prepared, candidate: Candidate, label: str) -> Fitted:
    with federation.exchange.stage(training_stage(label)):
        return train(federation, prepared, candidate, label)


def train_candidates(trainers: Federation, prepared: Prepared | None = None) -> Development:
    study, settings = trainers.study, trainers.settings
    prepared, notes = prepared or prepare(trainers, settings.open_parts[0]), []
    if dropped := sorted(too_often_missing(trainers, prepared)):
        names = ", ".join(study.features[index].name for index in dropped)
        notes.append(f"Left out as missing in over {study.max_missing:.0%} of patients: {names}.")
    fitted = {label: _train(trainers, prepared, candidate, label) for label, candidate in settings.candidates.items()}
    return Development(fitted, {}, notes)


def develop(trainers: Federation) -> Development:
    if saved := trainers.plan.saved:
        return Development({saved.label: Fitted(model=saved.model, rounds=0)}, {}, [])
    prepared = prepare(trainers, trainers.settings.open_parts[0])
    (fitted, _, notes), settings = train_candidates(trainers, prepared), trainers.settings
    main = next(iter(settings.candidates.values()))
    for name in trainers.hospitals if settings.local_baselines else ():
        alone, label = trainers.among([name]), f"{name} alone"
        try:
            fitted[label] = _train(alone, prepare(alone), main, label)
        except NoFit as error:
            notes.append(f"{name} cannot train a model alone. {error}")
    folds = cross_validate(trainers, prepared, main, next(iter(fitted.values()))) if settings.folds else {}
    failed = ((name, fold) for name, fold in folds.items() if isinstance(fold, NoFit))
    notes += [f"Fold {name} has no model, and is left out of the mean. {why}" for name, why in failed]
    if skipped := [name for name, fold in folds.items() if fold is None]:
        notes.append(
            f"Folds {', '.join(skipped)} were not run: beside the main fit, they would single out a few patients with "
            "a rare outcome. Use fewer folds."
        )
    return Development(fitted, folds, notes)
