"""Everything that a run trains: its candidates, each hospital alone, and the folds of cross-validation."""

import time
from dataclasses import asdict

from common.analysis.cross_validation import cross_validate
from common.analysis.federation import Federation
from common.analysis.fitting import Fitted
from common.analysis.preparation import NoFit, Prepared, prepare, too_often_missing
from common.analysis.training import train
from common.models.predictors import SavedModel
from common.settings import Candidate
from common.values import Value
from server.federation.checkpoint import Checkpoint
from server.results import CrossValidation, Traffic


class Trained(Value):
    fitted: Fitted
    train_s: float = 0.0
    traffic: Traffic = Traffic()


class Development:
    def __init__(self, trainers: Federation, checkpoint: Checkpoint) -> None:
        self._trainers, self._checkpoint, self._settings = trainers, checkpoint, trainers.plan.settings
        self.trained: dict[str, Trained] = {}
        """By label, the main model first."""
        self.folds: CrossValidation | None = None
        self.notes: list[str] = []

    def adopt(self, saved: SavedModel) -> None:
        self.trained[saved.label] = Trained(fitted=Fitted(model=saved.model, rounds=0))

    def train_candidates(self) -> None:
        study = self._trainers.plan.study
        prepared = prepare(self._trainers, self._settings.open_parts[0])
        if dropped := sorted(too_often_missing(self._trainers, prepared)):
            names = ", ".join(study.features[index].name for index in dropped)
            self.notes.append(f"Left out as missing in over {study.max_missing:.0%} of patients: {names}.")
        for label, candidate in self._settings.candidates.items():
            self._train(self._trainers, prepared, candidate, label)

    def retrain(self) -> None:
        """The main model again: at each hospital alone, and in each fold."""
        main = next(iter(self._settings.candidates.values()))
        for name in self._trainers.hospitals if self._settings.local_baselines else ():
            alone = self._trainers.among([name])
            try:
                self._train(alone, prepare(alone), main, f"{name} alone")
            except NoFit as error:
                self.notes.append(f"{name} cannot train a model alone. {error}")
        if self._settings.folds:
            self.folds = cross_validate(self._trainers, main, self._checkpoint)
            failed = ((name, fold.problem) for name, fold in self.folds.folds.items() if fold.problem)
            self.notes += [f"Fold {name} has no model, and is left out of the mean. {why}" for name, why in failed]

    def _train(self, federation: Federation, prepared: Prepared, candidate: Candidate, label: str) -> None:
        def timed() -> Trained:
            start, before = time.perf_counter(), asdict(federation.traffic)
            fitted = train(federation, prepared, candidate, self._checkpoint, label)
            traffic = {name: count - before[name] for name, count in asdict(federation.traffic).items()}
            return Trained(fitted=fitted, train_s=time.perf_counter() - start, traffic=Traffic(**traffic))

        self.trained[label] = self._checkpoint.step(label, Trained, timed)
