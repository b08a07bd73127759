"""python -m benchmarks.honest_runs DATA: checking must never refuse an honest run, whatever a hospital's arithmetic."""

import argparse
from collections import Counter
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from common.errors import NoFit
from common.protocol.policy import Policy
from common.study import load_study
from server.app import coordinate
from server.federation.messenger import Declined
from server.job import Job
from simulation import runtimes
from simulation.partition import Distribution, partition
from simulation.simulate import SimulationConfig, load_pooled

_OLD_PROCESSOR = "X86_V3 X86_V4 AVX2 FMA3 AVX512F AVX512_SKX AVX512_ICL AVX512_SPR"
MACHINES: tuple[dict[str, str], ...] = (
    {
        "OPENBLAS_CORETYPE": "Nehalem",
        "NPY_DISABLE_CPU_FEATURES": _OLD_PROCESSOR,
        "ATEN_CPU_CAPABILITY": "default",
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA",
        "PYTHONWARNINGS": "ignore",
    },
    {"OPENBLAS_CORETYPE": "Sandybridge", "OPENBLAS_NUM_THREADS": "2"},
    {},
)
"""Other BLAS kernels, vector code, logarithms and thread counts than the coordinator's, on x86-64."""
MODELS = (
    ["model=logistic"],
    ["model=glm", "model.ridge=1"],
    ["model=private_trees"],
    ["model=mlp", "model.rounds=40"],
    ["model=glm", "folds=3"],
    ["model=cnn", "model.rounds=15"],
    ["model=logistic", "folds=2", "strategy=fedprox"],
    ["model=mlp", "strategy=fedbn", "model.rounds=15"],
    ["experiment=zhou", "model.rounds=40"],
    ["model=glm", "model.ridge=0.01", "compare=[logistic/continuous]"],
    ["model=glm", "model.penalty=elastic_net", "compare=[glm/firth]"],
    ["model=glm", "model.penalty=firth", "bootstrap=40"],
)
NETWORKS = (
    ("pte", None, 5, 3),
    ("covid", None, 3, 0),
    ("stroke", "stroke", 8, 0),
    ("stroke_six_months", "stroke", 4, 3),
    ("heart", "heart", 4, 0),
    ("covid_severity", "covid_severity", 3, 0),
    ("covid_labs", "covid_labs", 3, 0),
    ("icu", "icu", 3, 0),
    ("eicu", "eicu", 12, 0),
    ("cves", "cves", 6, 0),
    ("pte_survival", None, 5, 3),
    ("stroke_survival", "stroke", 5, 0),
    ("rotterdam", "survival", 3, 0),
    ("bladder", "survival", 4, 0),
    ("azpro", "survival", 7, 0),
)
"""A study, its data, and how many hospitals train and test."""


def endings(study: str, data: Path | None, sites: int, test_sites: int, seeds: range) -> Iterator[str]:
    """Of a run for each seed, on one network of processes. The models take turns."""
    definition = load_study(study)
    distribution = Distribution(name="real" if study.startswith("stroke") else "non_iid", alpha=5)
    spread = partition(load_pooled(definition, data), distribution, sites, test_sites, seeds.start)
    policy = Policy(max_epsilon=1e6)
    with (
        TemporaryDirectory() as folder,
        runtimes.processes(spread, Path(folder), policy, environments=MACHINES) as (grid, roster),
    ):
        for seed, model in zip(seeds, cycle(MODELS)):
            model = [one.replace("glm", definition.kind.regression) for one in model]
            config = SimulationConfig.of([*model, f"study={study}", f"seed={seed}", "explain.patients=0"])
            settings = config.settings(test_hospitals=test_sites > 0)
            job = Job(definition, settings, roster, Path(folder) / str(seed), 600, simulated="benchmark", report=False)
            try:
                yield "unchecked" if coordinate(grid, job).results.unchecked else "finished"
            except NoFit as error:
                yield f"ended by the analysis: {str(error)[:60]}"
            except Declined as declined:
                yield f"REFUSED ({' '.join(model)} seed={seed}): {declined}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.honest_runs", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one for each public data set")
    parser.add_argument("--runs", type=int, default=len(MODELS), help="for each study; default one of each model")
    options, every = parser.parse_args(), Counter[str]()
    for place, (study, data, sites, test_sites) in enumerate(NETWORKS):
        seeds = range(place * options.runs, (place + 1) * options.runs)
        found = Counter(endings(study, options.data / data if data else None, sites, test_sites, seeds))
        print(study, dict(found), flush=True)
        every += found
    print("In all", dict(every))


if __name__ == "__main__":
    main()
