"""python -m benchmarks.private_accuracy DATA: test AUC of private_trees beside xgboost, as a Markdown table."""

import argparse
import logging
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

from client.data.patients import Patients
from common.command import command, log
from common.study import load_study
from simulation.simulate import SimulationConfig, load_pooled, simulate

SPREADS = {
    "stroke": ("sites=5", "test_sites=7"),
    "heart": (),
    "covid_severity": ("sites=5", "test_sites=7"),
    "icu": (),
}
MODELS = {
    "`xgboost`": ("model=xgboost",),
    **{f"epsilon {epsilon}": ("model=private_trees", f"model.epsilon={epsilon}") for epsilon in (8, 3, 1)},
}


def held_out_auc(patients: Patients, *arguments: str) -> float:
    with TemporaryDirectory() as folder:
        config = SimulationConfig.of([*arguments, "runtime=inline", "explain.patients=0", f"out={folder}/out"])
        outcome = simulate(config, patients=patients, report=False)
    auc = outcome.exact[outcome.results.model]["test"].auc
    assert auc is not None
    return auc


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.private_accuracy", description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each study (docs/data-sets.md)")
    parser.add_argument("--studies", nargs="+", choices=SPREADS, default=list(SPREADS))
    parser.add_argument("--runs", type=int, default=10, help="with seeds from 0; at least 2; default 10")
    options = parser.parse_args()
    if options.runs < 2:
        parser.error("a standard deviation needs at least two runs")
    with command():
        log.setLevel(logging.ERROR)
        print(f"| Study | {' | '.join(MODELS)} |\n|{'---|' * (len(MODELS) + 1)}")
        for study in options.studies:
            patients, cells = load_pooled(load_study(study), options.data / study), []
            for model in MODELS.values():
                arguments = (f"study={study}", *SPREADS[study], *model)
                aucs = [held_out_auc(patients, *arguments, f"seed={seed}") for seed in range(options.runs)]
                cells.append(f"{statistics.mean(aucs):.3f} ({statistics.stdev(aucs):.3f})")
            print(f"| `{study}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
