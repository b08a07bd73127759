"""Writes a release's stored files, from synthetic patients. Run it from a checkout of that release:

PYTHONPATH=. python PATH/TO/write.py FOLDER
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from client.gate.approval import keep_proposal
from common.protocol.plan import Plan
from common.study import bundled_studies, load_study
from server.federation.checkpoint import CHECKPOINT_FILE, Checkpoint
from tests.network.deployment import Deployment
from tests.support import inline_network, run, synthetic_table, write_study

MODELS = {
    "logistic": [],
    "mlp": ["model.hidden=[4]", "model.rounds=5"],
    "glm": [],
    "xgboost": ["model.trees=3", "model.max_bin=8"],
}


def write_hospital(folder, scratch, table):
    """After a private run. Its private key stays behind."""
    (scratch / "real").mkdir()
    with Deployment(scratch / "real", table=table.drop(columns="hospital")[:90], approved=False) as deployment:
        arguments = ["model=private_trees", "model.trees=2"]
        deployment.approve(*arguments)
        deployment.inline(*arguments)
        job = deployment.job(*arguments)
    own = deployment.network / "north"
    shutil.copytree(own, folder, ignore=shutil.ignore_patterns("*.key", "results", ".*"))
    shutil.copy(deployment.study.removeprefix("study="), folder)
    shutil.copy(deployment.authority.folder / "coordinator.yaml", folder)
    site = folder / "site.yaml"
    site.write_text(site.read_text().replace(deployment.study.removeprefix("study="), "study.yaml"))
    keep_proposal(folder, Plan(study=job.study, roster=dict(job.roster), settings=job.settings, own_results=False))


def write(folder, scratch):
    table = synthetic_table(400).round(2)
    study = write_study(scratch, table)
    table[:20].to_csv(folder / "patients.csv", index=False)
    for model, settings in MODELS.items():
        _, out = run(scratch, *study, f"model={model}", *settings, "sites=3", "min_cell=20")
        shutil.copytree(out / "model", folder / model)
        where = ["--model", folder / model, "--data", folder / "patients.csv", "--out", folder / model / "risks.csv"]
        subprocess.run([sys.executable, "-m", "client", "predict", *where], check=True)
        if model == "mlp":
            shutil.copy(out / "results.json", folder)
    write_hospital(folder / "north", scratch, table)
    digests = {name: load_study(name).digest for name in bundled_studies()}
    (folder / "digests.json").write_text(json.dumps(digests, indent=1))
    with inline_network(scratch, *study) as (_, job):
        plan = Plan(study=job.study, roster=dict(job.roster), settings=job.settings, own_results=False)
    keep_proposal(folder, plan)
    Checkpoint(folder / CHECKPOINT_FILE, plan.digest()).step(
        "split", type(job.settings.split), lambda: job.settings.split
    )


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with TemporaryDirectory() as scratch:
        write(Path(sys.argv[1]), Path(scratch))
