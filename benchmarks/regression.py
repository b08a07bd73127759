"""The bootstrap, imputation and Cox's model, against rms, mice and coxph on the pooled rows. It needs Rscript."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pandas as pd
import yaml

from benchmarks.commands import timed
from benchmarks.harness import Verdict, faster, medians
from server.results import Results

_WHOLE = ("model=glm", "split.validation=0", "split.test=0", "explain.patients=0", "sites=5", "distribution=iid")
_READ = "d <- read.csv(commandArgs(TRUE)[1]); start <- proc.time(); "
_TOOK = "; cat((proc.time() - start)[3])"
_VALIDATE = "suppressMessages(library(rms)); {read}v <- validate(lrm(y ~ {formula}, d, x = TRUE, y = TRUE), B = 200)"
_MICE = (
    "suppressMessages(library(mice)); {read}for (x in grep('^f', names(d))) d[[x]] <- factor(d[[x]]); "
    "p <- pool(lapply(complete(mice(d, m = 10, printFlag = FALSE), 'all'), function(d) glm(y ~ ., binomial, d)))"
)


_COXPH = "library(survival); {read}f <- coxph(Surv(days, y) ~ {formula}, d)"
_CLASSES = {"column": "y", "classes": [0, 1]}
_SURVIVAL = {"type": "survival", "time": "days", "event": "y", "horizons": [365]}


def _cohort(patients: int, numbers: int, flags: int, missing: float) -> pd.DataFrame:
    """Synthetic. The variables are correlated, and every third number is skewed."""
    random = np.random.default_rng(0)
    z = 0.5 * random.normal(size=(patients, 1)) + 0.85 * random.normal(size=(patients, numbers + flags))
    values = np.where(np.arange(numbers + flags) < numbers, z, z > 0.7)
    values[:, :numbers:3] = np.exp(values[:, :numbers:3] / 2)
    outcome = (values - values.mean(axis=0)) @ random.normal(0, 0.3, numbers + flags) + random.logistic(size=patients)
    values[random.random(values.shape) < missing] = np.nan
    names = [*(f"x{place}" for place in range(numbers)), *(f"f{place}" for place in range(flags))]
    return pd.DataFrame(values.round(3), columns=names).assign(y=(outcome > 2) * 1)


def _followed(table: pd.DataFrame) -> pd.DataFrame:
    """With whole days to an event, under a hazard that falls with time, or to censoring."""
    random, values = np.random.default_rng(1), table.drop(columns="y").to_numpy()
    ratios = np.exp((values - values.mean(axis=0)) @ random.normal(0, 0.2, values.shape[1]))
    event, censored = 2000 * (random.exponential(size=len(table)) / ratios) ** 1.25, random.uniform(1, 1800, len(table))
    return table.assign(days=np.minimum(event, censored).round(), y=(event < censored) * 1)


def _in_r(script: str, data: Path) -> tuple[float, float]:
    """The whole command, and the work within it."""
    start = time.perf_counter()
    done = subprocess.run(["Rscript", "-e", script + _TOOK, data], check=True, capture_output=True, text=True)
    return time.perf_counter() - start, float(done.stdout.split()[-1])


def _ours(folder: Path, arguments: Sequence[str]) -> tuple[float, float, float]:
    """The whole command, the work within it, and its round trips."""
    (seconds,) = timed("simulation", *arguments, f"out={(out := mkdtemp(dir=folder))}")
    found = Results.read(Path(out))
    more = (found.bootstrap.seconds, found.bootstrap.round_trips) if found.bootstrap else (0, 0)
    return seconds, found.timing.train_s + more[0], found.traffic.round_trips + more[1]


def _compared(
    work: str, table: pd.DataFrame, formula: str, script: str, setting: str, repeats: int
) -> Iterator[Verdict]:
    with TemporaryDirectory() as name:
        folder, types = Path(name), {"x": "number", "f": "flag"}
        variables = {column: {"type": types[column[0]]} for column in table.columns if column[0] in types}
        study = {"name": "bench", "synthetic": True, "outcome": _SURVIVAL if "days" in table else _CLASSES}
        (folder / "study.yaml").write_text(yaml.safe_dump(study | {"variables": variables, "formulas": {"f": formula}}))
        table.to_csv(data := folder / "patients.csv", index=False, float_format="%.10g")
        arguments = (f"study={folder / 'study.yaml'}", f"data={data}", *_WHOLE, setting)
        ours, theirs, far = medians(
            repeats,
            partial(_ours, folder, arguments),
            partial(_in_r, script.format(read=_READ, formula=formula), data),
            partial(_ours, folder, (*arguments, "rtt_ms=20")),
        )
    yield faster(f"{work}; R on the pooled rows", ours[1], theirs[1], 2)
    yield faster(f"The same over a 20 ms round trip, of which it takes {far[2]:.0f}", far[1], theirs[1], 2)
    yield faster("The same as whole commands, ours with five hospitals and the report", ours[0], theirs[0], 2)


def against_r(repeats: int) -> Iterator[Verdict]:
    table = _cohort(19_000, 8, 12, 0)
    formula = " + ".join(["rcs(x1, 4) * f0", "rcs(x2, 4)", *table.columns.drop(["x1", "x2", "f0", "y"])])
    yield from _compared("200 bootstrap samples, 19,000 x 20", table, formula, _VALIDATE, "bootstrap=200", repeats)
    yield from _compared("10 imputations, 9,000 x 14", _cohort(9000, 9, 5, 0.1), ".", _MICE, "imputations=10", repeats)


def against_coxph(repeats: int) -> Iterator[Verdict]:
    yield from _compared("Cox, 1,000,000 x 20", _followed(_cohort(10**6, 8, 12, 0)), ".", _COXPH, "model=cox", repeats)
