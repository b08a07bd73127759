"""xgboost.json gives the model's own risks in the XGBoost that is installed, and in an old one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import (
    OUTCOMES,
    ROOT,
    model_and_rows,
    run,
    study_of,
    synthetic_table,
    unavailable,
    write_study,
)

OLD = Path(os.environ.get("CONSILIUM_OLD_XGBOOST", ROOT / "build" / "old-xgboost"))
"""As .ci/run installs it."""
PREDICT = """
import json, sys, numpy, xgboost
booster, table = xgboost.Booster(model_file=sys.argv[1]), xgboost.DMatrix(numpy.load(sys.argv[2]))
ways = {"risks": {}, "margins": {"output_margin": True}, "shap": {"pred_contribs": True}}
found = {name: booster.predict(table, **options).tolist() for name, options in ways.items()}
json.dump(found | {"version": xgboost.__version__}, sys.stdout)
"""


def in_stock_xgboost(folder, study, model, release):
    """What it gives, once its margins and SHAP values are seen to be right; then the saved model and its patients."""
    if release == "old" and not (OLD / "xgboost").is_dir():
        unavailable(f"there is no old XGBoost in {OLD}")
    out = run(folder, *study, f"model={model}", "model.trees=6")[1]
    saved, patients = model_and_rows(out, study[1])
    rows = (patients.values, np.arange(len(patients)))
    np.save(folder / "table.npy", saved.model.design.matrix(*rows))
    command = [sys.executable, "-c", PREDICT, out / "model" / "xgboost.json", folder / "table.npy"]
    environment = os.environ | ({"PYTHONPATH": str(OLD)} if release == "old" else {})
    found = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    assert (tuple(map(int, found["version"].split(".")[:2])) < (3, 1)) == (release == "old")
    margins = saved.model.margins(saved.study.kind, *rows).squeeze()
    np.testing.assert_allclose(found["margins"], margins, atol=1e-5)
    np.testing.assert_allclose(np.sum(found["shap"], axis=-1), margins, atol=1e-5)
    return found["risks"], saved, rows


@pytest.mark.parametrize("release", ["installed", "old"])
@pytest.mark.parametrize(("model", "classes"), [("xgboost", 2), ("xgboost", 3), ("private_trees", 2)])
def test_stock_xgboost_gives_the_same_risks_and_shap_values_that_add_up(tmp_path, model, classes, release):
    found, saved, rows = in_stock_xgboost(
        tmp_path, write_study(tmp_path, synthetic_table(1000, classes)), model, release
    )
    assert np.abs(saved.model.forest.base).max() > 0.3
    expected = saved.model.probabilities(saved.study.kind, *rows)
    np.testing.assert_allclose(found, expected[:, 1] if classes == 2 else expected, atol=1e-6)


@pytest.mark.parametrize(("model", "release"), [("xgboost", "installed"), ("private_trees", "old")])
@pytest.mark.parametrize("kind", OUTCOMES)
def test_stock_xgboost_gives_the_same_hazard_ratios_and_numbers(tmp_path, kind, model, release):
    found, saved, rows = in_stock_xgboost(tmp_path, study_of(tmp_path, kind, synthetic_table(1000)), model, release)
    own = (saved.model.means if kind == "number" else saved.model.margins)(saved.study.kind, *rows).squeeze()
    np.testing.assert_allclose(found, np.exp(own) if kind == "survival" else own, atol=1e-5)
