import json
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import synthetic_table, write_study

COMMAND = [sys.executable, "-m", "simulation"]


def simulate(folder, *arguments):
    return subprocess.run([*COMMAND, *arguments], cwd=folder, capture_output=True, text=True, check=False)


def test_odd_paths_work_as_typed_and_a_finished_run_is_never_overwritten(tmp_path):
    study, data = (argument.partition("=")[2] for argument in write_study(tmp_path, synthetic_table(500)))
    shutil.copy(study, tmp_path / "München.yaml")
    shutil.copy(data, tmp_path / "export (1), final.csv")
    arguments = [
        "study=München.yaml",
        "data=export (1), final.csv",
        "out=007${b}",
        "model=glm",
        "runtime=inline",
        "explain.patients=0",
    ]
    done, out = simulate(tmp_path, *arguments), tmp_path / "007${b}"
    assert done.returncode == 0 and "AUC" in done.stdout and "synthetic" in done.stdout, done.stderr
    written = (out / "results.json").read_bytes()
    results = json.loads(written)
    assert results["format"] == 2 and (out / "report.html").exists()
    assert set(results["metrics"]["test"]) >= {"n", "auc", "auprc", "accuracy", "precision", "recall", "f1"}
    assert 0 < results["timing"]["train_s"] < results["timing"]["total_s"] and min(results["traffic"].values()) > 0
    again = simulate(tmp_path, *arguments)
    assert again.returncode == 1 and "already holds" in again.stderr
    assert (out / "results.json").read_bytes() == written


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["modle=glm"], "Did you mean 'model'"),
        (["model=xgbost"], "Did you mean 'xgboost'"),
        (["model=xgboost", "model.max_dept=2"], "model.max_depth"),
        (["model=xgboost", "model.max_depth=40"], "max_depth"),
        (["study=strok"], "Did you mean 'stroke'"),
        (["study=stroke"], "data=FILE"),
        (["study=stroke", "data=absent.csv"], "absent.csv"),
        (["split.test=0.95"], "no patient to train on"),
        (["compare=[mpl]"], "'mpl'"),
        (["seed=1,2"], "multirun"),
        (["xgboost"], "KEY=VALUE"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(tmp_path, arguments, message):
    done = simulate(tmp_path, *arguments, "out=out")
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr, done.stderr
    assert done.stderr.startswith("Error: ") and not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending", ["interrupt", "kill", "hospital dies"])
def test_no_process_is_left_however_a_simulation_ends(tmp_path, ending):
    endless = ["sites=2", "model=xgboost", "model.trees=100000", "model.early_stopping=0", "out=out"]
    audit, deadline = tmp_path / "out" / "hospitals" / "hospital1" / "audit.jsonl", time.monotonic() + 200
    with subprocess.Popen([*COMMAND, *endless], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as simulation:
        try:
            while not (audit.exists() and "Histograms" in audit.read_text()):
                assert simulation.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            hospitals = psutil.Process(simulation.pid).children()
            if ending == "hospital dies":
                hospitals[0].kill()
            else:
                simulation.send_signal(signal.SIGINT if ending == "interrupt" else signal.SIGKILL)
            errors = simulation.communicate(timeout=60)[1]  # The hospitals hold this pipe open while they live.
        finally:
            simulation.kill()
    assert len(hospitals) == 2 and simulation.returncode and "Traceback" not in errors, errors
    assert all(left.status() == psutil.STATUS_ZOMBIE for left in psutil.wait_procs(hospitals, timeout=3)[1])
    assert ("The process of hospital" in errors) == (ending == "hospital dies")
