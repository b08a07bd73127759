"""Stock XGBoost and scikit-learn on a simulation's own split: the benchmarks of Nan et al., section 4.1.2."""

import gzip
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from client.split import split_patients
from common.errors import ConsiliumError
from common.models.design import Design
from common.parts import TEST, TRAIN, VALIDATION
from common.settings import BoostSettings, Settings
from common.study import Study
from common.study.outcome_kinds import outcome_kind
from common.values import Array
from server.results import ClassPerformance, Curve, Performance
from simulation.partition import Partition

_BANDS = 200
_LARGE = 1000


class Sample(NamedTuple):
    x: Array  # [patients, columns], with NaN for missing
    y: Array  # [patients]

    @classmethod
    def joined(cls, some: Sequence[Sample]) -> Sample:
        return cls(np.concatenate([one.x for one in some]), np.concatenate([one.y for one in some]))


class DevelopmentSamples(NamedTuple):
    train: Sample
    validation: Sample


@dataclass(frozen=True)
class Benchmark:
    performance: Performance
    train_s: float


@dataclass(frozen=True)
class Tables:
    """The patients of a simulation, split as its hospitals split them."""

    hospitals: Mapping[str, DevelopmentSamples]
    test: Sample
    raw: bytes
    """The training and validation patients as CSV, which is what pooling them would send."""

    @classmethod
    def of(cls, study: Study, spread: Partition, settings: Settings) -> Tables:
        design, split = Design.unscaled(study.columns), settings.split
        hospitals, tests, sent = {}, [], []
        for name, patients in spread.hospitals.items():
            parts = split_patients(patients, settings.seed, split.validation, split.test)
            if spread.roles[name] == "test":
                parts[:] = TEST
            train, validation, test = (
                Sample(design.matrix(patients.values, np.flatnonzero(parts == part)), patients.outcome[parts == part])
                for part in (TRAIN, VALIDATION, TEST)
            )
            tests.append(test)
            if spread.roles[name] == "train":
                hospitals[name] = DevelopmentSamples(train, validation)
                sent.append(np.column_stack([patients.values, patients.outcome])[parts != TEST])
        if len(set(Sample.joined(tests).y)) < len(study.classes):
            raise ConsiliumError("The test patients lack a class, so nothing can be compared. Raise split.test.")
        raw = pd.DataFrame(np.concatenate(sent)).to_csv(index=False, header=False, float_format="%.7g")
        return cls(hospitals, Sample.joined(tests), raw.encode())

    @property
    def pooled(self) -> DevelopmentSamples:
        return DevelopmentSamples(*(Sample.joined(part) for part in zip(*self.hospitals.values(), strict=True)))

    @property
    def compressed_size(self) -> int:
        return len(gzip.compress(self.raw, 6))


def _xgboost(data: DevelopmentSamples, trees: BoostSettings, seed: int) -> Any:
    """With the federated trees' own settings."""
    shared = {"max_depth", "max_bin", "min_child_weight", "reg_lambda", "gamma", "subsample", "colsample_bytree"}
    stops = bool(trees.early_stopping and len(data.validation.y))
    model = XGBClassifier(
        n_estimators=trees.trees,
        learning_rate=trees.eta,
        early_stopping_rounds=trees.early_stopping if stops else None,
        random_state=seed,
        n_jobs=1,
        **trees.model_dump(include=shared),
    )
    return model.fit(*data.train, eval_set=[data.validation] if stops else None, verbose=False)


def _mlp(data: DevelopmentSamples, _: BoostSettings, seed: int) -> Any:
    """scikit-learn stops on accuracy in a tenth of the patients, which is too coarse unless they are many."""
    stops = len(data.train.y) >= _LARGE and np.bincount(data.train.y).min() > 1
    network = MLPClassifier(early_stopping=bool(stops), random_state=seed)
    return make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), network).fit(*data.train)


def _forest(data: DevelopmentSamples, _: BoostSettings, seed: int) -> Any:
    forest = RandomForestClassifier(random_state=seed)
    return make_pipeline(SimpleImputer(keep_empty_features=True), forest).fit(*data.train)


MODELS: dict[str, Callable[[DevelopmentSamples, BoostSettings, int], Any]] = {
    "XGBoost": _xgboost,
    "MLP": _mlp,
    "random forest": _forest,
}


def _one_class(event: Array, score: Array) -> ClassPerformance:
    cuts = np.unique(np.quantile(score, np.linspace(0, 1, _BANDS + 1), method="lower"))[1:]
    band = np.searchsorted(cuts, score, "right")
    patients, events = np.bincount(band), np.bincount(band, event).astype(int)
    return ClassPerformance(
        auc=metrics.roc_auc_score(event, score),
        auprc=metrics.average_precision_score(event, score),
        curve=Curve(
            cuts=cuts.tolist(),
            others=(patients - events).tolist(),
            events=events.tolist(),
            mean_score=(np.bincount(band, score) / patients).tolist(),
        ),
    )


def judge(outcome: Array, probabilities: Array, classes: Sequence[str], threshold: float | None) -> Performance:
    """By the same conventions as a run's own measures."""
    kind = outcome_kind(classes)
    judged = kind.modelled
    by_class = {classes[place]: _one_class(outcome == place, probabilities[:, place]) for place in judged}
    predicted = kind.predicted(probabilities, threshold)
    return Performance(
        n=len(outcome),
        auc=np.mean([one.auc for one in by_class.values() if one.auc is not None]),
        auprc=np.mean([one.auprc for one in by_class.values() if one.auprc is not None]),
        accuracy=metrics.accuracy_score(outcome, predicted),
        f1=metrics.f1_score(outcome, predicted, labels=judged, average="macro", zero_division=np.nan),
        by_class=by_class,
    )


def benchmark(
    model: str,
    data: DevelopmentSamples,
    test: Sample,
    classes: Sequence[str],
    settings: Settings,
    threshold: float | None,
) -> Benchmark | None:
    """None where the training patients are of one class; a class that they lack is never predicted."""
    seen = np.unique(data.train.y)
    if len(seen) < 2:
        return None
    known = [np.isin(rows.y, seen) for rows in data]
    coded = (Sample(rows.x[kept], np.searchsorted(seen, rows.y[kept])) for rows, kept in zip(data, known, strict=True))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        start = time.perf_counter()
        fitted = MODELS[model](DevelopmentSamples(*coded), settings.ranking, settings.seed)
        seconds = time.perf_counter() - start
        probabilities = np.zeros((len(test.y), len(classes)))
        probabilities[:, seen] = fitted.predict_proba(test.x)
    return Benchmark(judge(test.y, probabilities, classes, threshold), seconds)
