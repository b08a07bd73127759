"""What cannot be estimated is never a number, and what is hidden is never called not estimable."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from common.study.outcome_kinds import outcome_kind
from server.report.measures import measure
from server.report.outcome_wording import wording_for
from server.report.validation import cross_validation_section
from server.results import CrossValidation, FoldResult, Performance
from tests.server.report.pages import table
from tests.support import risks, run, synthetic_table, table_of, unbounded, write_study

EVERYONE = ["split.validation=0", "split.test=0"]


@pytest.mark.parametrize("min_cell", [1, 5])
def test_a_class_that_is_never_predicted_has_no_precision_and_adds_nothing_to_its_means(tmp_path, min_cell):
    patients = synthetic_table(1500)
    patients.loc[:59, "y"] = 2
    study = write_study(tmp_path, patients)
    results, out = run(tmp_path, *study, "model=glm", f"min_cell={min_cell}", *EVERYONE, report=True)
    found, predicted = results.metrics["train"], risks(out, study[1]).argmax(axis=1)
    truth = [np.repeat(range(3), found.classes), np.concatenate([np.repeat(range(3), row) for row in found.confusion])]
    assert 2 not in predicted and (found.by_class["2"].precision, found.by_class["2"].recall) == (None, 0)
    for rates, average in ((found, "macro"), (found.weighted, "weighted")):
        expected = precision_recall_fscore_support(*truth, average=average, zero_division=np.nan)[:3]
        assert (rates.precision, rates.recall, rates.f1) == pytest.approx(expected)
    assert table(out, "classes")["2"]["Precision"] == "not estimable"


def test_with_nobody_called_high_risk_there_is_no_precision(tmp_path):
    study = write_study(tmp_path, synthetic_table(600))
    results, out = run(tmp_path, *study, "model=glm", "threshold=0.99999", *EVERYONE, report=True)
    found = results.metrics["train"]
    assert (found.precision, found.by_class["1"].precision, found.recall, found.f1) == (None, None, 0, 0)
    assert table(out, "performance")["Precision (positive predictive value)"]["Training"] == "not estimable"


def test_areas_that_would_give_away_a_count_are_called_hidden(tmp_path):
    patients = table_of(np.repeat([[0.0], [1.0]], 200, axis=0), 0).assign(y=[1] * 2 + [0] * 298 + [1] * 100)
    results, out = run(tmp_path, *write_study(tmp_path, patients), "model=glm", *EVERYONE, report=True)
    assert results.metrics["train"].classes == (298, 102)
    rows = table(out, "performance")
    assert {row["Training"] for name, row in rows.items() if not name.startswith(("Patients", "Outcome"))} == {"hidden"}


def test_a_slice_that_hides_its_rates_still_says_what_its_classes_rule_out():
    no_events = Performance(n=50, classes=(50, 0), hidden=True, by_class={"1": {}})
    cells = [measure(no_events, name).text for name in ("auc", "recall", "f1", "specificity", "accuracy")]
    assert cells == ["not estimable"] * 3 + ["hidden"] * 2
    only_confusion = Performance(
        n=90, classes=(30, 30, 30), hidden=True, weighted={}, by_class={name: {"recall": 0} for name in "abc"}
    )
    study = SimpleNamespace(classes="abc", kind=outcome_kind("abc"), fitted=outcome_kind("abc"))
    wording = wording_for(SimpleNamespace(study=study, metrics={"test": only_confusion}, judged_on="test"))
    assert wording.class_table("", "", only_confusion).cells[0][2].text == "not estimable"


def test_folds_tell_hidden_from_not_estimable_and_their_mean_says_how_many_it_covers(tmp_path):
    results = run(tmp_path, *write_study(tmp_path, synthetic_table(300)), "model=glm")[0]
    shown = FoldResult(auc=0.8, brier=0.1)

    def column(folds, mean):
        found = CrossValidation(folds=dict(zip("abcde", folds, strict=False)), mean=mean, sd=mean)
        (folds_table,) = cross_validation_section(results.model_copy(update={"cross_validation": found})).blocks
        return [f"{row[1].text} {row[1].aside}".strip() for row in folds_table.cells]

    folds = [shown, shown, FoldResult(), FoldResult(problem="Separation."), FoldResult(empty=True)]
    assert column(folds, shown)[2:] == ["hidden", "not estimable", "not estimable", "0.800 ± 0.800 in 2"]
    assert column(folds[1:3], FoldResult())[-1] == "hidden"
    assert column(folds[3:], FoldResult())[-1] == "not estimable"


def test_quartiles_of_too_few_patients_are_called_hidden(tmp_path):
    patients = synthetic_table(400)
    patients.loc[12:, "x5"] = np.nan
    out = run(tmp_path, *write_study(tmp_path, patients, variables=unbounded(patients)), "model=xgboost", report=True)[
        1
    ]
    assert table(out, "patients")["x5"]["Median (quartiles)"] == "hidden"
