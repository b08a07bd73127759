"""Counts below min_cell are hidden, and do not follow from what is published."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.optimize import linprog

from common.errors import ConsiliumError
from common.privacy.small_counts import publishable_subgroups, withheld_rows
from common.protocol.policy import Policy
from server.publication.cells import band_starts, lower_bound, margins_give_away
from tests.support import recorded, run, synthetic_table, write_study

COUNTS = st.one_of(st.integers(0, 6), st.integers(0, 40))
quick = settings(derandomize=True, max_examples=100, deadline=None)


def small(counts):
    return (np.asarray(counts) > 0) & (np.asarray(counts) < 5)


@quick
@given(arrays(np.int64, array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=4), elements=COUNTS))
def test_no_small_cell_follows_from_the_shown_rows_and_both_totals(table):
    hidden = withheld_rows(table, 5)
    assert not small(table[~hidden]).any()
    if small(table.sum(axis=0)).any() or small(table.sum(axis=1)).any():
        return  # Then the totals are not published either.
    block = table[hidden]
    rows, columns = np.indices(block.shape).reshape(2, -1)
    totals = np.vstack([rows == np.arange(len(block))[:, None], columns == np.arange(block.shape[1])[:, None]]) * 1.0
    for cell in np.eye(block.size)[small(block.ravel())]:
        least, most = (sign * linprog(sign * cell, A_eq=totals, b_eq=totals @ block.ravel()).fun for sign in (1, -1))
        assert most - least > 0.5


@quick
@given(arrays(np.int64, st.tuples(st.integers(1, 30), st.just(2)), elements=st.integers(0, 6)), st.integers(1, 9))
def test_no_band_of_a_curve_holds_a_small_count(counts, least):
    if counts.any() and not small(counts.sum(axis=0)).any():
        merged = np.add.reduceat(counts, band_starts(counts, 5, least))
        assert not small(merged).any() and merged.any(axis=1).all()


def test_a_bound_is_the_same_for_every_small_number_of_errors():
    assert {lower_bound(40 - wrong, wrong, 5) for wrong in (1, 2, 3, 4)} == {35 / 40}
    assert lower_bound(3, 30, 5) is None and lower_bound(37, 3, 1) == 37 / 40


def test_rates_by_class_are_hidden_only_where_they_fix_a_small_cell():
    assert not margins_give_away(np.array([[50, 9, 2], [8, 40, 9], [7, 9, 30]]), 5)
    assert margins_give_away(np.array([[50, 9, 2], [0, 40, 0], [0, 0, 30]]), 5)
    assert margins_give_away(np.array([[50, 9, 2], [9, 40, 7], [0, 0, 30]]), 5)


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ([range(20), range(20, 50)], [True, True]),
        ([range(3), range(3, 30), range(30, 50)], [False, True, False]),
        ([range(47)], [False]),
        ([range(20), range(22), range(10, 40)], [True, False, True]),
        ([range(20), range(20, 48)], [True, False]),
    ],
)
def test_a_subgroup_is_hidden_if_it_would_give_away_a_small_one(groups, expected):
    members = np.array([np.isin(np.arange(50), group) for group in (range(50), *groups)], int)
    assert publishable_subgroups(np.array([members @ members.T]), 5) == expected


def counts_in(value, key=""):
    if isinstance(value, dict):
        return [n for name, inner in value.items() for n in counts_in(inner, key if key in COUNTED else name)]
    if isinstance(value, list):
        return [n for inner in value for n in counts_in(inner, key)]
    return [value] if key in COUNTED and isinstance(value, int) else []


COUNTED = {"n", "classes", "confusion", "others", "events", "counts", "missing", "outcome", "excluded", "read"}


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("rare"), synthetic_table(900, missing=0)
    table["part"] = np.where(table.index % 3, "train", "test")
    table.loc[table.query("y == 1 and part == 'train'").index[:3], "part"] = "validation"
    table.loc[table.query("y == 0 and part == 'train'").index[:30], "part"] = "validation"
    table.loc[table.query("hospital == 'D' and y == 1").index[2:], "hospital"] = "A"
    in_c = table.query("ward == 'c' and part == 'test' and index > 13").index[:2]
    table.loc[table.query("ward == 'c'").index.difference(in_c), "ward"] = "b"
    table.loc[:2, "x1"] = np.nan
    table.loc[10:13, "x5"] = 50
    study = write_study(
        folder, table, exclude={"implausible": "x5 > 40"}, subgroups={"c": "ward == c", "not c": "ward != c"}
    )
    arguments = [*study, "model=glm", "model.ridge=1", "split.column=part", "threshold=0.08"]
    return [
        json.loads((run(folder, *arguments, f"min_cell={cell}")[1] / "results.json").read_text()) for cell in (1, 5)
    ]


def test_results_hold_no_small_count(rare):
    everything, published = rare
    assert small(counts_in(everything)).sum() > 20
    assert not small(counts_in(published)).any() and len(counts_in(published)) > 100


def test_whatever_a_small_count_could_be_subtracted_from_is_hidden_too(rare):
    everything, published = rare
    assert everything["flow"]["excluded"]["implausible"] == 4 and published["flow"]["read"] is None
    assert sum(count is None for count in published["patients"]["variables"]["ward"]["counts"].values()) == 2
    assert all(
        None in one["variables"]["ward"]["counts"].values() for one in published["patients_by_hospital"].values()
    )
    assert everything["metrics"]["validation"]["classes"][1] == 3
    assert published["metrics"]["validation"]["auc"] is None and published["patients"]["outcome"]["1"] is None
    assert sum(one["classes"] is None for one in published["by_hospital"]["hospitals"].values()) >= 2
    assert everything["subgroups"]["c"]["n"] == 2
    assert published["subgroups"]["c"]["n"] is published["subgroups"]["not c"]["n"] is None
    assert small(everything["metrics"]["test"]["confusion"]).any()
    test = published["metrics"]["test"]
    assert [test[name] for name in ("accuracy", "precision", "recall", "f1", "specificity", "npv")] == [None] * 6
    assert set(test["intervals"]).isdisjoint({"accuracy", "precision", "recall", "specificity", "npv"})
    assert test["auc"] > 0.7 and test["at_least"]["recall"] <= everything["metrics"]["test"]["recall"]


def test_the_loss_of_a_part_that_hides_its_events_is_hidden_and_so_are_local_models_losses(tmp_path):
    table = synthetic_table(500).assign(part="train")
    table.loc[[*table.query("y == 1").index[:3], *table.query("y == 0").index[:40]], "part"] = "validation"
    results, _ = run(
        tmp_path, *write_study(tmp_path, table), "split.column=part", "model.rounds=3", "baselines=[local]"
    )
    assert all(loss.validation is None and loss.train for loss in results.losses) and len(results.losses) > 3
    assert [one.losses for one in results.comparisons.values()] == [()] * 4


def test_a_hospitals_only_value_does_not_follow_from_the_other_means(tmp_path):
    table = synthetic_table(600, missing=0)
    table.loc[table.query("hospital == 'D'").index[1:], "x2"] = np.nan
    by_hospital = run(tmp_path, *write_study(tmp_path, table), "model=glm")[0].patients_by_hospital
    assert [name for name, one in by_hospital.items() if one.variables["x2"].mean is None] == ["C", "D"]


def test_a_rare_flag_is_not_given_away_by_its_importance_or_by_a_subgroup(tmp_path, monkeypatch):
    monkeypatch.setattr("client.local.figures.draw_explanations", lambda *_: None)
    table = synthetic_table(600).astype({"smoker": "Int64"})
    table.loc[:1, "smoker"] = None
    study = write_study(tmp_path, table, subgroups={"smokers": "smoker == 1", "ward a": "ward == a"})
    results, _ = run(tmp_path, *study, "model=glm", "split.validation=0", "split.test=0", "explain.patients=999")
    assert "smoker" not in results.explanation.importance and "ward" in results.explanation.importance
    assert results.subgroups["smokers"].n is None and results.subgroups["ward a"].n > 100


def test_the_area_of_a_two_valued_predictor_is_hidden_with_its_small_cell(tmp_path):
    table = synthetic_table(400)[["smoker", "y"]]
    table.loc[table.query("smoker == 0 and y == 1").index[3:], "y"] = 0
    train = run(tmp_path, *write_study(tmp_path, table), "model=glm", "split.validation=0", "split.test=0")[0].metrics[
        "train"
    ]
    assert (train.n, train.hidden, train.auc, train.auprc, train.brier) == (400, True, None, None, None)


def test_a_part_that_one_hospital_holds_needs_own_results(tmp_path):
    table = synthetic_table(600).assign(
        part=lambda t: np.where((t["hospital"] == "C") & (t.index % 2), "test", "train")
    )
    arguments = [*write_study(tmp_path, table), "model=glm", "split.column=part"]
    with pytest.raises(ConsiliumError, match="Only one hospital has test patients"):
        recorded(tmp_path, *arguments, policy=Policy())
    assert recorded(tmp_path, *arguments, policy=Policy(own_results=True))[0].results.metrics["test"].n > 20
