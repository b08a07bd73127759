import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from client.data.load import load_example, load_patients
from client.data.mapping import DataMapping
from common.study import load_study


# The reference is pooled five-fold logistic regression (for covid_severity, XGBoost), and the margin is about
# two standard errors of an AUC on that many patients, or the gap between the two kinds of model.
@pytest.mark.parametrize(
    ("name", "folder", "classes", "sites", "reference", "margin"),
    [
        ("stroke", "stroke", [16865, 2524], 466, 0.806, 0.01),
        ("stroke_six_months", "stroke", [7160, 7884, 4241], 464, 0.748, 0.01),
        ("heart", "heart", [411, 509], 4, 0.888, 0.025),
        ("covid_severity", "covid_severity", [30962, 12959, 8547], 32, 0.852, 0.015),
        ("covid_labs", "covid_labs", [201, 174], 0, 0.920, 0.03),
        ("icu", "icu", [3446, 554], 4, 0.821, 0.02),
        ("eicu", "eicu", [1616, 167], 186, 0.835, 0.04),
        ("cves", "cves", [88, 84], 0, 0.635, 0.08),
    ],
)
def test_a_bundled_study_reads_its_public_files_and_predicts_as_the_reference_does(
    shared_data, name, folder, classes, sites, reference, margin
):
    study = load_study(name)
    patients = load_example(study, shared_data / folder)
    assert np.bincount(patients.outcome).tolist() == classes
    assert len(set([] if patients.sites is None else patients.sites)) == sites
    columns = [
        column[:, None] == np.arange(len(feature.levels)) if feature.levels else column
        for feature, column in zip(study.features, patients.values.T, strict=True)
        if np.isnan(column).mean() <= study.max_missing
    ]
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=500, tol=1e-3))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    auc = cross_val_score(model, np.column_stack(columns), patients.outcome, scoring="roc_auc_ovr", cv=folds).mean()
    assert auc == pytest.approx(reference, abs=margin)


def test_the_chinese_and_english_workbooks_give_identical_features(shared_data):
    study, folder = load_study("covid_labs"), shared_data / "covid_labs"
    english = DataMapping(file="time_series_375_prerpocess_en.xlsx", like="example")
    chinese = DataMapping(file="time_series_375_prerpocess.xlsx", like="example", admitted="入院时间")
    first, second = (load_patients(study, mapping, folder) for mapping in (english, chinese))
    assert first.fingerprint() == second.fingerprint()
    assert first.values.shape == (375, 42)
    assert np.isfinite(first.values).mean() > 0.75
