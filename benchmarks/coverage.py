"""python -m benchmarks.coverage: how often glm's 95% intervals hold the truth, with values missing at random."""

import argparse
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml
from joblib import Parallel, delayed

from client.data.patients import Patients
from common.draws import draw
from common.values import Array
from simulation.simulate import SimulationConfig, simulate

_PATIENTS = 1000
_TRUTH = {"intercept": -1.8, "normal": 0.8, "skewed": 0.5, "complete": -0.6, "flag": 0.7, "ward=b": 0.3, "ward=c": 0.8}
_STUDY = {
    "name": "coverage",
    "synthetic": True,
    "outcome": {"column": "y", "classes": [0, 1]},
    "variables": {name: {"type": "number"} for name in ("normal", "skewed", "complete")}
    | {"flag": {"type": "flag"}, "ward": {"type": "category", "levels": ["a", "b", "c"]}},
}
_METHODS = ("multiple", "mean")


def _patients(seed: int) -> Patients:
    """Correlated variables, of which four lack about 30%: more often with the outcome, and with the fifth."""
    random = np.random.default_rng(seed)
    z = 0.6 * random.normal(size=(_PATIENTS, 1)) + 0.8 * random.normal(size=(_PATIENTS, 5))
    flag, ward = z[:, 3] > 0.4, np.searchsorted([-0.4, 0.6], z[:, 4])
    values = np.column_stack([z[:, 0], np.exp(z[:, 1] / 2), z[:, 2], flag, ward])
    terms = np.column_stack([np.ones(_PATIENTS), values[:, :4], ward == 1, ward == 2])
    outcome = terms @ list(_TRUTH.values()) + random.logistic(size=_PATIENTS) > 0
    gaps = random.logistic(size=values.shape) < (0.7 * values[:, 2] + outcome - 1.3)[:, None]
    values[gaps & (np.arange(5) != 2)] = np.nan
    ids = np.arange(_PATIENTS)
    keys = (draw(ids.astype(np.uint64), "coverage") * 2.0**63).astype(np.uint64)
    return Patients(ids.astype(str), keys, np.asfortranarray(values), outcome.astype(np.int16))


def _trials(seeds: range) -> Array:
    """[trials, methods, (error, covered), terms]"""
    logging.disable(logging.WARNING)
    found = np.zeros((len(seeds), len(_METHODS), 2, len(_TRUTH)))
    with TemporaryDirectory() as name:
        (study := Path(name) / "study.yaml").write_text(yaml.safe_dump(_STUDY, sort_keys=False))
        common = [f"study={study}", "model=glm", "sites=3", "runtime=inline", "split.test=0", "split.validation=0"]
        for method, how in enumerate(_METHODS):
            config = SimulationConfig.of([*common, "explain.patients=0", f"imputation={how}"])
            for trial, seed in enumerate(seeds):
                own = config.model_copy(update={"out": Path(name) / f"{how} {seed}", "seed": seed})
                fitted = simulate(own, patients=_patients(seed), report=False).results.coefficients
                errors = np.array([fitted[term].estimate - value for term, value in _TRUTH.items()])
                found[trial, method] = errors, np.abs(errors) < np.array([fitted[term].margin for term in _TRUTH])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    means = np.concatenate(Parallel(2)(delayed(_trials)(range(first, trials, 2)) for first in (0, 1))).mean(axis=0)
    print("| Term | True | Multiple imputation: bias | covered | The mean: bias | covered |\n" + "|---" * 6 + "|")
    for place, (term, value) in enumerate(_TRUTH.items()):
        cells = [f"{bias:+.3f} | {covered:.1%}" for bias, covered in means[..., place]]
        print(f"| {term} | {value:g} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
