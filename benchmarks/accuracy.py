"""python -m benchmarks.accuracy DATA [NAME...]: accuracy on public data, against pooling. Means over seeds 0 to 9.

DATA holds a folder for each data set, as docs/data-sets.md describes them.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from client.data.patients import Patients
from client.split import split_patients
from common.models.design import Design
from common.parts import TEST, TRAIN
from common.settings import BoostSettings
from common.study import load_study
from common.yamlfile import write_yaml
from server.job import FinishedRun
from simulation.partition import partition
from simulation.simulate import SimulationConfig, load_pooled, simulate

SEEDS = range(10)
EXACT = ("model=xgboost", "model.subsample=1", "model.colsample_bytree=1", "model.early_stopping=0", "model.trees=100")
DATA = {"stroke": "stroke/IST.csv.gz", "covid_severity": "covid_severity/cases.csv.gz", "icu": "icu"}
STROKE = ("study=stroke", "sites=5", "test_sites=7")


def patients_of(data: Path, study: str) -> Patients:
    return load_pooled(load_study(study), data / DATA[study])


def over_seeds(
    patients: Patients, arguments: Sequence[str], seeds: range = SEEDS
) -> Iterator[tuple[SimulationConfig, FinishedRun]]:
    for seed in seeds:
        with TemporaryDirectory() as out:
            config = SimulationConfig.of(
                ["runtime=inline", "explain.patients=0", *arguments, f"seed={seed}", f"out={out}"]
            )
            yield config, simulate(config, patients=patients, report=False)


def held_out_auc(outcome: FinishedRun, label: str | None = None) -> float:
    return outcome.exact[label or outcome.results.model]["test"].auc or float("nan")


def stock_parameters(settings: BoostSettings, classes: int) -> dict[str, Any]:
    objective = (
        {"objective": "binary:logistic"} if classes == 2 else {"objective": "multi:softprob", "num_class": classes}
    )
    return {
        "tree_method": "hist",
        "nthread": 1,
        **objective,
        **settings.model_dump(exclude={"name", "trees", "early_stopping"}),
    }


def stock_auc(config: SimulationConfig, patients: Patients) -> float:
    """Of stock XGBoost on the same patients, pooled, with the same columns and settings."""
    (study, _), settings = config.study_and_model(), config.settings(test_hospitals=config.test_sites > 0)
    spread = partition(patients, config.distribution, config.sites, config.test_sites, settings.seed)
    tables, outcomes, parts = [], [], []
    for name, own in spread.hospitals.items():
        tables.append(Design.unscaled(study.columns).matrix(own.values, np.arange(len(own))))
        outcomes.append(own.outcome)
        split = split_patients(own, settings.seed, settings.split.validation, settings.split.test)
        parts.append(split if spread.roles[name] == "train" else np.full(len(own), TEST))
    table, outcome, part = map(np.concatenate, (tables, outcomes, parts))
    table = table[:, np.isnan(table[part == TRAIN]).mean(axis=0) <= study.max_missing]
    training = xgboost.DMatrix(table[part == TRAIN], outcome[part == TRAIN])
    booster = xgboost.train(stock_parameters(settings.ranking, len(study.classes)), training, settings.ranking.trees)
    return float(roc_auc_score(outcome[part == TEST], booster.inplace_predict(table[part == TEST]), multi_class="ovr"))


def defaults(data: Path) -> Iterator[str]:
    patients = patients_of(data, "stroke")
    for model in ("logistic", "mlp", "cnn", "xgboost"):
        aucs = [held_out_auc(outcome) for _, outcome in over_seeds(patients, [*STROKE, f"model={model}"])]
        yield f"stroke, {model} on its defaults: test AUC {np.mean(aucs):.4f}"


def averaging(data: Path) -> Iterator[str]:
    patients = patients_of(data, "stroke")
    for distribution in ("iid", "real", "non_iid", "non_iid_strong"):
        arguments = [*STROKE, f"distribution={distribution}", "baselines=[centralised,local]"]
        runs = [outcome for _, outcome in over_seeds(patients, arguments)]
        federated, centralised = (
            np.mean([held_out_auc(run, label) for run in runs]) for label in (None, "centralised")
        )
        alone = np.mean([held_out_auc(run, label) for run in runs for label in run.exact if label.endswith(" alone")])
        ratios = [run.exact["logistic"]["train"].observed_expected or 0 for run in runs]
        yield (
            f"stroke, {distribution}: FedAvg {federated:.4f}, centralised {centralised:.4f}, alone {alone:.4f}, "
            f"observed over expected {min(ratios):.3f} to {max(ratios):.3f}"
        )


def trees(data: Path) -> Iterator[str]:
    for study, where in {"stroke": STROKE, "covid_severity": ("study=covid_severity",), "icu": ("study=icu",)}.items():
        patients = patients_of(data, study)
        pairs = [
            (held_out_auc(run), stock_auc(config, patients)) for config, run in over_seeds(patients, [*where, *EXACT])
        ]
        yield "{}: federated XGBoost {:.4f}, stock XGBoost on the pooled rows {:.4f}".format(
            study, *np.mean(pairs, axis=0)
        )


def flamby_heart(data: Path, folder: Path) -> tuple[Patients, list[str]]:
    """The split of the FLamby benchmark (Ogier du Terrail et al., 2022), and the arguments that run it."""
    names = ["age", "sex", "cp", "trestbps", "chol", "fbs", "restecg", "thalach", "exang", "oldpeak", "num"]
    tables = []
    for hospital in ("cleveland", "hungarian", "switzerland", "va"):
        path = data / "heart" / f"processed.{hospital}.data"
        table = pd.read_csv(path, header=None, usecols=[*range(10), 13], names=names, na_values="?").dropna()
        table = table.assign(num=(table["num"] > 0).astype(int), hospital=hospital, part="test").reset_index(drop=True)
        strata = table["num"] if table["num"].value_counts().min() > 2 else None
        train, _ = train_test_split(table.index, train_size=0.66, test_size=1 - 0.66, random_state=43, stratify=strata)
        table.loc[train, "part"] = "train"
        tables.append(table.astype({"cp": int, "restecg": int}))
    levels = {"cp": [1, 2, 3, 4], "restecg": [0, 1, 2]}
    variables = {
        name: {"type": "category", "levels": levels[name]} if name in levels else {"type": "number"}
        for name in names[:-1]
    }
    study = {
        "name": "flamby-heart",
        "site": "hospital",
        "outcome": {"column": "num", "classes": [0, 1]},
        "variables": variables,
    }
    write_yaml(folder / "heart.yaml", study)
    pd.concat(tables).to_csv(folder / "heart.csv", index=False)
    patients = load_pooled(load_study(folder / "heart.yaml"), folder / "heart.csv", "part")
    return patients, [f"study={folder / 'heart.yaml'}", "split.column=part", "threshold=0.5"]


def heart(data: Path) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        tests = [run.exact["logistic"]["test"] for _, run in over_seeds(*flamby_heart(data, Path(folder)))]
    accuracy = np.mean([test.accuracy or 0 for test in tests])
    yield f"FLamby's heart split, {tests[0].n} test patients: accuracy {accuracy:.4f}"


CHECKS: dict[str, Callable[[Path], Iterator[str]]] = {
    check.__name__: check for check in (defaults, averaging, trees, heart)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(CHECKS)}")
    options = parser.parse_args()
    for name in options.names or CHECKS:
        for line in CHECKS[name](options.data):
            print(line, flush=True)


if __name__ == "__main__":
    main()
