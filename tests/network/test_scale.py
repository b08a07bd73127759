import json

import pytest

from common.errors import ConsiliumError
from common.privacy.lanes import MAX_HOSPITALS
from tests.network.deployment import Deployment
from tests.support import run, synthetic_table, write_study

BOOSTING = ["model=xgboost", "model.trees=5", "distribution=iid"]


def test_twenty_hospital_processes_finish_a_study(tmp_path):
    names, table = tuple(f"h{number:02}" for number in range(20)), synthetic_table(2000).drop(columns="hospital")
    with Deployment(tmp_path, names, table=table) as deployment:
        out = deployment.new_out()
        coordinator = deployment.coordinator(out)
        for name in names:
            deployment.hospital(name)
        coordinator.ends(patience_s=500)
    results = json.loads((out / "results.json").read_text())
    assert sum(part["n"] for part in results["metrics"].values()) == 2000
    for name in names:
        assert {entry["masked_with"] for entry in deployment.audit(name) if "masked_with" in entry} == {6}


def test_a_hundred_inline_hospitals_grow_the_same_trees_as_three(tmp_path):
    study = write_study(tmp_path, synthetic_table(3000))
    (many, many_out), (_, few_out) = (run(tmp_path, *study, *BOOSTING, f"sites={sites}") for sites in (100, 3))
    assert len(many.hospitals) == 100
    assert (many_out / "model" / "xgboost.json").read_text() == (few_out / "model" / "xgboost.json").read_text()


def test_past_the_limit_both_commands_refuse_before_anything_starts(deployment):
    names = ",".join(f"h{number}" for number in range(MAX_HOSPITALS + 1))
    with pytest.raises(ConsiliumError, match=f"at most {MAX_HOSPITALS} hospitals, and this one has 501"):
        deployment.job(f"hospitals=[{names}]")
    study = write_study(deployment.folder, synthetic_table(3000))
    with pytest.raises(ConsiliumError, match=f"{MAX_HOSPITALS} hospitals"):
        run(deployment.folder, *study, *BOOSTING, f"sites={MAX_HOSPITALS + 1}")
