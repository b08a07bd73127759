"""Whole runs on real patients. benchmarks/accuracy.py repeats the comparisons over ten seeds and more data."""

import numpy as np
import pytest

from benchmarks import accuracy
from client.data.load import load_patients
from client.data.mapping import DataMapping
from common.study import load_study
from simulation import simulate
from simulation.partition import Partition
from tests.client.data.exports import write_exports
from tests.support import run


@pytest.mark.parametrize(
    ("study", "data", "model", "reference", "arguments"),
    [
        ("stroke", "stroke/IST.csv.gz", "xgboost", 0.805, []),
        ("stroke_six_months", "stroke/IST.csv.gz", "logistic", 0.748, []),
        ("heart", "heart", "logistic", 0.888, []),
        ("covid_severity", "covid_severity/cases.csv.gz", "xgboost", 0.852, ["model.trees=100"]),
        ("covid_labs", "covid_labs", "xgboost", 0.950, []),
        ("icu", "icu", "xgboost", 0.857, []),
        ("eicu", "eicu", "logistic", 0.835, []),
        ("cves", "cves", "logistic", 0.635, []),
    ],
)
def test_each_bundled_study_reaches_its_reference_auc(tmp_path, shared_data, study, data, model, reference, arguments):
    """Within 2.6 standard errors, either way: a much higher AUC would mean a leak."""
    where = [
        f"study={study}",
        f"data={shared_data / data}",
        "distribution=iid",
        "sites=3",
        "split.test=0.3",
        "min_cell=1",
    ]
    test = run(tmp_path, *where, f"model={model}", *arguments)[0].metrics["test"]
    error = np.mean([np.ptp(one.auc_interval) / 3.92 for one in test.by_class.values()])
    assert abs(test.auc - reference) < 2.6 * error


@pytest.mark.parametrize("model", ["logistic", "xgboost"])
def test_defaults_reach_their_auc_on_held_out_stroke_hospitals(shared_data, model):
    runs = accuracy.over_seeds(accuracy.patients_of(shared_data, "stroke"), [*accuracy.STROKE, f"model={model}"])
    assert np.mean([accuracy.held_out_auc(outcome) for _, outcome in runs]) >= 0.745


def test_fedavg_under_strong_skew_keeps_up_with_pooling_and_stays_calibrated(shared_data):
    arguments = [*accuracy.STROKE, "distribution=non_iid_strong", "baselines=[centralised]"]
    runs = [run for _, run in accuracy.over_seeds(accuracy.patients_of(shared_data, "stroke"), arguments, range(3))]
    assert np.mean([accuracy.held_out_auc(run, "centralised") - accuracy.held_out_auc(run) for run in runs]) <= 0.005
    assert all(0.8 <= run.results.metrics["train"].observed_expected <= 1.2 for run in runs)


def test_five_differing_exports_give_the_model_of_the_clean_file(tmp_path, monkeypatch):
    clean, mappings = write_exports(tmp_path)
    arguments = ["study=pte", f"data={clean}", "model=xgboost", "model.trees=40"]
    expected = (run(tmp_path, *arguments)[1] / "model" / "xgboost.json").read_bytes()
    hospitals = {
        name: load_patients(load_study("pte"), DataMapping.model_validate(mapping), tmp_path / name)
        for name, mapping in mappings.items()
    }
    monkeypatch.setattr(
        simulate, "partition", lambda *_: Partition(hospitals, dict.fromkeys(hospitals, "train"), "exports")
    )
    assert (run(tmp_path, *arguments)[1] / "model" / "xgboost.json").read_bytes() == expected
