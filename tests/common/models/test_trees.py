"""xgboost.json gives the model's own risks in the XGBoost that is installed, and in an old one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from common.models.saved import SavedModel
from simulation.simulate import load_pooled
from tests.support import ROOT, risks, run, synthetic_table, unavailable, write_study

OLD = Path(os.environ.get("CONSILIUM_OLD_XGBOOST", ROOT / "build" / "old-xgboost"))
"""As .ci/run installs it."""
PREDICT = """
import json, sys, numpy, xgboost
booster, table = xgboost.Booster(model_file=sys.argv[1]), xgboost.DMatrix(numpy.load(sys.argv[2]))
ways = {"risks": {}, "margins": {"output_margin": True}, "shap": {"pred_contribs": True}}
found = {name: booster.predict(table, **options).tolist() for name, options in ways.items()}
json.dump(found | {"version": xgboost.__version__}, sys.stdout)
"""


@pytest.mark.parametrize("release", ["installed", "old"])
@pytest.mark.parametrize(("model", "classes"), [("xgboost", 2), ("xgboost", 3), ("private_trees", 2)])
def test_stock_xgboost_gives_the_same_risks_and_shap_values_that_add_up(tmp_path, model, classes, release):
    if release == "old" and not (OLD / "xgboost").is_dir():
        unavailable(f"there is no old XGBoost in {OLD}")
    study = write_study(tmp_path, synthetic_table(1000, classes))
    out = run(tmp_path, *study, f"model={model}", "model.trees=6")[1]
    saved = SavedModel.read(out / "model")
    assert np.abs(saved.model.forest.base).max() > 0.3
    values = load_pooled(saved.study, Path(study[1].removeprefix("data="))).values
    rows = np.arange(len(values))
    np.save(tmp_path / "table.npy", saved.model.design.matrix(values, rows))

    command = [sys.executable, "-c", PREDICT, out / "model" / "xgboost.json", tmp_path / "table.npy"]
    environment = os.environ | ({"PYTHONPATH": str(OLD)} if release == "old" else {})
    found = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    assert (tuple(map(int, found["version"].split(".")[:2])) < (3, 1)) == (release == "old")
    expected, margins = risks(out, study[1]), saved.model.margins(saved.study.kind, values, rows).squeeze()
    np.testing.assert_allclose(found["risks"], expected[:, 1] if classes == 2 else expected, atol=1e-6)
    np.testing.assert_allclose(found["margins"], margins, atol=1e-5)
    np.testing.assert_allclose(np.sum(found["shap"], axis=-1), margins, atol=1e-5)
