import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from client.data.load import load_example
from common.study import load_study
from simulation.cohorts import COHORTS


@pytest.fixture(scope="module")
def cohorts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohorts")
    return {name: load_example(load_study(name), write(folder)) for name, write in COHORTS.items()}


def held_out_auc(patients, train):
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=500))
    risk = model.fit(patients.values[train], patients.outcome[train]).predict_proba(patients.values[~train])
    return roc_auc_score(patients.outcome[~train], risk[:, 1] if risk.shape[1] == 2 else risk, multi_class="ovr")


@pytest.mark.parametrize("name", COHORTS)
def test_a_cohort_is_labelled_synthetic_and_is_the_same_each_time(name, cohorts, tmp_path):
    study, path = load_study(name), COHORTS[name](tmp_path)
    assert study.synthetic
    assert "synthetic" in path.name
    assert load_example(study, path).fingerprint() == cohorts[name].fingerprint()


def test_pte_has_the_counts_medians_and_gaps_of_the_papers_table(cohorts):
    patients, study = cohorts["pte"], load_study("pte")
    flags = np.array([feature.kind == "flag" for feature in study.features])
    assert (len(patients), patients.outcome.sum(), len(flags)) == (3997, 176, 19)
    counts = [600, 1995, 532, 473, 567, 617, 502, 454, 64, 93, 1285, 548]
    assert np.nansum(patients.values[:, flags], axis=0).tolist() == counts
    assert np.nanmedian(patients.values[:, ~flags], axis=0).tolist() == [68, 121, 82, 36.5, 19, 2.2, 95]
    assert np.isnan(patients.values[:, ~flags]).sum(axis=0).tolist() == [0, 29, 20, 40, 58, 60, 644]


def test_pte_trained_at_five_hospitals_predicts_at_the_other_seven(cohorts):
    patients = cohorts["pte"]
    sizes = [np.sum(patients.sites == f"hospital{number}") for number in range(1, 13)]
    assert (sizes == sorted(sizes, reverse=True), sum(sizes[:5]), sum(sizes)) == (True, 2902, 3997)
    assert held_out_auc(patients, np.arange(3997) < 2902) == pytest.approx(0.84, abs=0.02)


def test_the_two_covid_exports_agree_once_mapped(cohorts):
    patients = cohorts["covid"]
    first = patients.sites == "hospital1"
    assert (first.sum(), (~first).sum(), patients.values.shape[1]) == (1012, 1642, 7 + 5 * 3 + 24)
    gap = np.nanmean(patients.values[first], axis=0) - np.nanmean(patients.values[~first], axis=0)
    assert np.abs(gap / np.nanstd(patients.values, axis=0)).max() < 0.4
    assert 0.15 < np.isnan(patients.values).mean() < 0.3
    assert 0.82 < held_out_auc(patients, first) < 0.9
