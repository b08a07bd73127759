import os
import signal
import statistics
import subprocess
import sys

import psutil
import pytest
from scipy import stats

from common.study.outcome_kinds import Classes
from server.results import Performance, Results
from simulation.sweep.groups import Arm, Finished
from tests.server.report.pages import read_csv, table, text_of
from tests.support import run, synthetic_table, write_study

COMMAND = [sys.executable, "-m", "simulation", "-m"]
ONE_PROCESS = "hydra.launcher.n_jobs=1"


def sweep(folder, *arguments):
    return subprocess.run([*COMMAND, *arguments], cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"), synthetic_table(1500))


@pytest.fixture(scope="module")
def swept(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    settings = ["model.rounds=4", "min_cell=1", "hydra.launcher.n_jobs=2", "out=München (1) ${b}"]
    done = sweep(folder, *study, "distribution=non_iid,real", "seed=range(3)", *settings)
    assert done.returncode == 0, done.stderr
    return folder / "München (1) ${b}", done.stdout


def test_the_summary_is_the_mean_and_t_test_of_the_jobs(swept):
    out, printed = swept
    rows = {(r["setting"], r["predictor"], r["split"], r["measure"]): r for r in read_csv(out / "summary.csv")}
    assert len(rows) == 2 * 2 * 3 * len(Classes.headline)
    for setting, numbers in (("distribution=non_iid", "012"), ("distribution=real", "345")):
        jobs = [Results.read(out / number) for number in numbers]
        assert [job.settings.seed for job in jobs] == [0, 1, 2]
        ours = [job.metrics["test"].auc for job in jobs]
        theirs = [job.comparisons["centralised"].metrics["test"].auc for job in jobs]
        row = rows[setting, "logistic", "test", "auc"]
        assert [float(row[key]) for key in ("mean", "sd", "p_paired", "p_welch")] == pytest.approx(
            [
                statistics.mean(ours),
                statistics.stdev(ours),
                stats.ttest_rel(ours, theirs).pvalue,
                stats.ttest_ind(ours, theirs, equal_var=False).pvalue,
            ]
        )
        cell = f"{statistics.mean(ours):.3f} ± {statistics.stdev(ours):.3f}"
        assert cell in printed
        assert cell in text_of(out / "summary.html")
    assert list(table(out, "means")["Jobs"].values()).count("3") == 3, "centralised training is shown once"


def test_class_counts_are_those_of_the_data(swept):
    patients = synthetic_table(1500)
    rows = [row for row in read_csv(swept[0] / "tables/class-counts.csv") if row["Setting"] == "distribution=real"]
    assert {row["Hospital"]: int(row["Outcome 1"]) for row in rows} == patients.groupby("hospital")["y"].sum().to_dict()


def test_a_sweep_writes_only_to_out_and_never_over_another(swept, study):
    out = swept[0]
    assert list(out.parent.iterdir()) == [out]
    assert {path.name for path in out.iterdir()} == {*"012345", "summary.html", "summary.csv", "tables", "figures"}
    assert (out / "0/report.html").exists()
    again = sweep(out.parent, *study, "seed=7,8", f"out={out}")
    assert again.returncode == 1
    assert "Choose another `out`" in again.stderr
    assert Results.read(out / "0").settings.seed == 0


def test_failed_jobs_are_all_listed_and_the_other_is_kept(study, tmp_path):
    done = sweep(tmp_path, *study, "model=glm", "sites=98,3,99", ONE_PROCESS, "out=out")
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    for where in (done.stderr, text_of(tmp_path / "out/summary.html")):
        assert "too few for sites=98" in where
        assert "too few for sites=99" in where
    assert float(table(tmp_path / "out", "means")["Test AUC"]["sites=3"]) == (
        Results.read(tmp_path / "out/1").metrics["test"].auc
    )


def test_a_mistyped_setting_stops_the_sweep_before_any_job(tmp_path):
    done = sweep(tmp_path, "sed=1,2", "out=out")
    assert done.returncode == 1
    assert "There is no setting 'sed'" in done.stderr
    assert not list(tmp_path.iterdir())


def test_ctrl_c_leaves_no_worker(study, tmp_path):
    arguments = [*COMMAND, *study, "model=glm", "seed=range(12)", "hydra.launcher.n_jobs=2", "out=out"]
    with subprocess.Popen(
        arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        assert "done" in process.stderr.readline()
        workers = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130
    assert "Traceback" not in said
    assert len(workers) >= 2
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, timeout=3)[1])


@pytest.mark.parametrize(
    ("recalls", "mean"),
    [
        ([0.9, 0.95, 1.0], 0.95),
        ([0.9, None, 0.95, 1.0], 0.95),
        ([0.9, 0.95], None),
        ([0.95, 0.95, 0.95], None),
        ([None, None, 0.95], None),
    ],
)
def test_a_hidden_rate_enters_a_mean_only_among_three_jobs_that_differ(recalls, mean, study, tmp_path):
    results = run(tmp_path, *study, "model=glm")[0]
    results = results.model_copy(update={"metrics": {"test": Performance(n=100, hidden=True)}})
    jobs = [Finished(results, {"glm": {"test": Performance(n=100, recall=recall)}}) for recall in recalls]
    spread = Arm("", "glm", jobs).spread("test", "recall")
    assert (spread.mean, spread.hidden) == (pytest.approx(mean), mean is None)
