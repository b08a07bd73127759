"""What a user waits for, timed through the commands that they type."""

import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pandas as pd
import xgboost

from benchmarks.boosting import XGBOOST_DEFAULTS
from benchmarks.cohort import write_files
from benchmarks.harness import ROOT, Verdict, child, free_port, medians, under, within
from client.commands.enrol import install, write_request, write_site_file
from common.protocol.policy import Policy
from server.federation.enrolment import Authority
from server.results import Results

_TREES = (*XGBOOST_DEFAULTS, "model.trees=100")


def timed(*arguments: object, check: bool = True) -> tuple[float]:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", *map(str, arguments)], cwd=ROOT, check=check, capture_output=True)
    return (time.perf_counter() - start,)


def everyday(repeats: int) -> Iterator[Verdict]:
    with TemporaryDirectory() as folder:

        def simulation(*arguments: str) -> tuple[float]:
            return timed("simulation", *arguments, f"out={mkdtemp(dir=folder)}")

        timed("simulation.network", network := Path(folder) / "network")
        helps = [partial(timed, package, "--help") for package in ("client", "server", "simulation")]
        check = partial(timed, "client", "check", "--site", "hospital1", "--network", network)
        (demo_s,), (check_s,), *help_s = medians(repeats, partial(simulation, "sites=5"), check, *helps)
        yield under("`make demo`, from start to report", demo_s, 20)
        yield under("`--help`, the slowest of the three commands", max(help_s)[0], 1)
        yield under("`check` on a small file", check_s, 2)
        yield under(
            "A sweep of 30 jobs, run once", simulation("-m", "distribution=iid,non_iid,real", "seed=range(10)")[0], 180
        )


def _stock_prediction(data: Path, model: Path) -> tuple[float]:
    start = time.perf_counter()
    table = pd.read_csv(data).drop(columns="outcome")
    xgboost.Booster(model_file=model / "xgboost.json").inplace_predict(table.to_numpy(np.float32))
    return (time.perf_counter() - start,)


def _hospital_peak(folder: Path, study: Path, data: Path) -> float:
    """GB, for one real client that holds every patient, from reading its file to its last figure. Linux only."""
    address, authority, site = f"127.0.0.1:{free_port()}", Authority(folder), folder / "large"
    authority.create(address)
    write_site_file(site, address, Policy(min_sites=1, own_results=True, tree_histograms=True), str(study), str(data))
    install(site, authority.sign(write_request(site), 1), authority.certificate())
    where = ("--site", site.name, "--network", folder)
    run = ("server", f"study={study}", *_TREES, f"network={folder}", f"out={folder / 'out'}")
    with child("client", *where) as hospital:
        timed(*run, check=False)  # It is refused, which leaves the proposal.
        timed("client", "approve", "--yes", *where)
        timed(*run)
        status = Path(f"/proc/{hospital.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def million(repeats: int) -> Iterator[Verdict]:
    with TemporaryDirectory() as name:
        folder, models = Path(name), []
        study, data = write_files(folder, 1_000_000, 50)

        def simulation() -> tuple[float, float]:
            out = Path(mkdtemp(dir=folder))
            timed("simulation", f"study={study}", f"data={data}", *_TREES, f"out={out}")
            models.append(out / "model")
            timing = Results.read(out).timing
            return timing.train_s, timing.after_training_s

        ((train_s, after_s),) = medians(repeats, simulation)
        yield within("Evaluation, SHAP and report at 1,000,000 x 50; the training", after_s, train_s, 1)
        arguments = ("--model", models[0], "--data", data, "--out", folder / "predictions.csv", "--overwrite")
        (ours,), (stock,) = medians(
            repeats, partial(timed, "client", "predict", *arguments), partial(_stock_prediction, data, models[0])
        )
        yield within("`predict` on them; pandas.read_csv and stock XGBoost", ours, stock, 2)
        yield under(
            "Peak memory of one hospital that holds them all", _hospital_peak(folder / "network", study, data), 2, "GB"
        )
