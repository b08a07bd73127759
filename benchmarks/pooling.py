"""python -m benchmarks.pooling [MODEL]: FedAvg on its defaults against scikit-learn on the pooled, prepared rows.

Each synthetic cohort is judged on 10,000 test patients. A positive gap means that FedAvg is worse.
"""

import argparse
import warnings
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier

from benchmarks.varied_cohorts import generate
from common.models.saved import SavedModel
from common.parts import TEST, TRAIN, VALIDATION
from common.values import Array
from common.yamlfile import write_yaml
from simulation.simulate import SimulationConfig, simulate

Labelled = tuple[Array, Array]


class Gap(NamedTuple):
    auc: float
    log_loss: float
    """As a share of the reference's."""
    mean_risk: float
    """The largest over the classes, as a share of the reference's."""


class Trial(NamedTuple):
    description: str
    rounds: int
    gaps: dict[str, Gap]
    """By reference."""


def _gap(outcome: Array, ours: Array, theirs: Array) -> Gap:
    def auc(risks: Array) -> float:
        return float(roc_auc_score(outcome, risks[:, 1] if risks.shape[1] == 2 else risks, multi_class="ovr"))

    ratios = ours.mean(axis=0) / theirs.mean(axis=0) - 1
    loss = log_loss(outcome, ours) / log_loss(outcome, theirs) - 1
    return Gap(auc(theirs) - auc(ours), float(loss), float(ratios[np.abs(ratios).argmax()]))


def _regression(ridge: float) -> Any:
    return LogisticRegression(C=1 / ridge, solver="newton-cholesky", tol=1e-8)


def _tuned_regression(train: Labelled) -> Any:
    grid = {"C": np.geomspace(1e-3, 100, 6)}
    return GridSearchCV(LogisticRegression(solver="newton-cholesky"), grid, scoring="neg_log_loss").fit(*train)


def _pooled_network(train: Labelled, validation: Labelled) -> Any:
    """As wide as ours, by Adam, and stopped by the same validation patients' loss."""
    network, classes = MLPClassifier((32,), random_state=0), np.unique(train[1])
    best, least, since = network, np.inf, 0
    for _ in range(500):
        loss = log_loss(
            validation[1], network.partial_fit(*train, classes=classes).predict_proba(validation[0]), labels=classes
        )
        best, least, since = (deepcopy(network), loss, 0) if loss < least else (best, least, since + 1)
        if since == 10:
            break
    return best


def trial(seed: int, model: str, arguments: Sequence[str] = (), *, tuned: bool = True) -> Trial:
    cohort = generate(seed)
    patients = cohort.patients
    with TemporaryDirectory() as name:
        study, out = Path(name) / "study.yaml", Path(name) / "out"
        write_yaml(study, cohort.study)
        quick = ["runtime=inline", "explain.patients=0", f"study={study}", f"out={out}"]
        config = SimulationConfig.of([*quick, f"model={model}", *cohort.spread, *arguments])
        results, saved = simulate(config, patients=patients, report=False).results, SavedModel.read(out / "model")
    parts = [np.flatnonzero(patients.part == part) for part in (TRAIN, VALIDATION, TEST)]
    train, validation, test = (
        (saved.model.design.matrix(patients.values, rows), patients.outcome[rows]) for rows in parts
    )
    ours = saved.model.probabilities(saved.study.kind, patients.values, parts[-1])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        references = {"the same ridge": _regression(results.ridge or 1e-9).fit(*train)}
        if model != "logistic":
            references["a pooled network"] = _pooled_network(train, validation)
        elif tuned:
            references["its default ridge"] = _regression(1).fit(*train)
            references["a ridge by five-fold cross-validation"] = _tuned_regression(train)
    gaps = {name: _gap(test[1], ours, fitted.predict_proba(test[0])) for name, fitted in references.items()}
    return Trial(f"seed {seed}: {cohort.description}", results.rounds, gaps)


def _summary(trials: Sequence[Trial], reference: str) -> str:
    lines = [f"Against scikit-learn with {reference}:"]
    for measure, form, limit in (("auc", "+.4f", 0.003), ("log_loss", "+.2%", 0.01), ("mean_risk", "+.2%", 0.05)):
        gaps = np.array([getattr(one.gaps[reference], measure) for one in trials])
        badness = np.abs(gaps) if measure == "mean_risk" else gaps
        lines.append(
            f"  {measure}: mean {gaps.mean():{form}}, least {gaps.min():{form}}, {(badness > limit).sum()} past "
            f"{limit:g}; worst {gaps[badness.argmax()]:{form}} at {trials[int(badness.argmax())].description}"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pooling", description=__doc__)
    parser.add_argument("model", nargs="?", default="logistic", choices=("logistic", "mlp", "cnn"))
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--first", type=int, default=2000, help="the first seed; defaults were chosen on those below")
    parser.add_argument("--cohorts", type=int, default=100)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.cohorts)
    trials = Parallel(n_jobs=-1)(delayed(trial)(seed, options.model, options.settings) for seed in seeds)
    rounds = [one.rounds for one in trials]
    print(
        f"{options.model} on {len(trials)} synthetic cohorts; rounds: median {np.median(rounds):g}, most {max(rounds)}"
    )
    for reference in trials[0].gaps:
        print(_summary(trials, reference))


if __name__ == "__main__":
    main()
