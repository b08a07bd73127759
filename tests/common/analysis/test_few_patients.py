"""No total of an honest run, nor the difference of two, is a sum over fewer than `min_cell` patients' values."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from common.errors import NoFit
from common.models.design import Design
from common.models.predictors import LinearModel, TreeModel
from common.models.saved import SavedModel
from common.models.trees import Bins, Forest, Trees
from common.privacy.small_counts import is_small
from common.protocol.policy import Policy
from common.protocol.questions.averaging import Gradient
from common.protocol.questions.evaluation import CalibrationStep, Errors, Overlaps, PlacementDifferences, Tally
from common.protocol.questions.preparation import CountBelow, FoldCensus, Moments
from common.protocol.questions.screening import CrossProducts
from common.protocol.questions.training import NewtonStep
from common.study import load_study
from server.app import coordinate
from tests.support import inline_network, recorded, run, synthetic_table, totals, write_study

BY_COLUMN = ["model=glm", "model.ridge=1", "split.column=part"]


def with_parts(table):
    return table.assign(part=np.array(["train", "train", "validation", "test"])[table.index % 4])


def asked(folder, table, *arguments, **study):
    outcome, exchanges = recorded(folder, *write_study(folder, table, **study), *arguments, policy=Policy())
    return outcome.results, [(question, total) for _, question, total in totals(exchanges)]


def everything(sums, but=()):
    return [array.tolist() for question, total in sums if not isinstance(question, but) for array in total]


@pytest.mark.parametrize("part", ["train", "validation", "test"])
def test_a_tiny_part_stops_the_run_when_only_sizes_are_known(tmp_path, part):
    table = with_parts(synthetic_table(400))
    table = pd.concat([table[table["part"] != part], table[table["part"] == part][:4]])
    with inline_network(tmp_path, *write_study(tmp_path, table), *BY_COLUMN) as (grid, job):
        with pytest.raises(NoFit, match=f"Fewer than 5 patients .* in the {part} part"):
            coordinate(grid, job)
        assert (job.out / "hospitals/A/audit.jsonl").read_text().count("masked_with") == 1


def test_a_class_of_a_few_training_patients_is_not_fitted(tmp_path):
    table = with_parts(synthetic_table(400))
    table.loc[(table["part"] == "train") & (table.index > 8), "y"] = 0
    table.loc[0, "y"] = 1
    with pytest.raises(NoFit, match=r"Fewer than 5 training patients \(min_cell\) have the outcome '1'"):
        run(tmp_path, *write_study(tmp_path, table), *BY_COLUMN)


@pytest.mark.parametrize("model", ["model=logistic", "model=glm"])
@pytest.mark.parametrize("others", [np.nan, 0])
def test_a_value_that_one_patient_has_enters_no_total(tmp_path, model, others):
    table, seen = with_parts(synthetic_table(600)), []
    for value in (1.234, 56.78):
        table["x5"] = np.where(table.index == 0, value, others)
        results, sums = asked(tmp_path, table, model, "split.column=part", "imputation=mean")
        seen.append(everything(sums))
    assert seen[0] == seen[1] and results.patients.variables["x5"].mean is None


def test_a_value_that_one_held_out_patient_has_does_not_follow_from_the_two_means(tmp_path):
    table, seen = with_parts(synthetic_table(600)), []
    for value in (1.234, 5.678):
        table["x5"] = np.where(table.index == 3, value, table["x4"].where(table["part"] == "train") ** 2)
        results, sums = asked(tmp_path, table, *BY_COLUMN)
        seen.append(everything([one for one in sums if isinstance(one[0], Moments)]))
    assert seen[0] == seen[1] and "x5" in results.coefficients and results.patients.variables["x5"].mean is None


def test_folds_sum_no_number_that_few_of_a_fold_have_and_ask_for_no_matrix(tmp_path):
    table = synthetic_table(1500)
    table.loc[30:, "x5"] = np.nan
    results, sums = asked(tmp_path, table, "model=glm", "folds=5")
    in_folds = [question for question, _ in sums][[type(question) for question, _ in sums].index(FoldCensus) :]
    assert {question.omitted for question in in_folds if isinstance(question, Moments)} == {(5,)}
    assert not any(isinstance(one, CrossProducts) or getattr(one, "with_information", False) for one in in_folds)
    assert all(fold.auc > 0.7 for fold in results.cross_validation.folds.values())


def test_a_fold_with_a_few_events_is_not_run_and_nor_is_one_that_would_give_it_away(tmp_path):
    table = synthetic_table(1500)
    table.loc[85:, "y"] = 0
    results, sums = asked(tmp_path, table, "model=glm", "model.ridge=1", "folds=5")
    (events,) = (total.classes[:, 1] for question, total in sums if isinstance(question, FoldCensus))
    (note,) = (note for note in results.notes if "were not run" in note)
    skipped = [int(number) - 1 for number in re.findall(r"\d", note)]
    assert set(np.flatnonzero(events < 5)) <= set(skipped) and events[skipped].sum() >= 5 and 0 < len(skipped) < 5
    with pytest.raises(NoFit, match="Use fewer folds"):
        run(tmp_path, *write_study(tmp_path, synthetic_table(300)), "model=glm", "folds=50")


def test_no_exact_score_is_summed_over_a_part_with_one_event(tmp_path):
    table = with_parts(synthetic_table(800))
    table.loc[table["part"] == "test", "y"] = (table.index[table["part"] == "test"] == 3) * 1
    _, sums = asked(tmp_path, table, *BY_COLUMN, "compare=[logistic]")
    exact = [one for one, _ in sums if isinstance(one, Errors | CalibrationStep | PlacementDifferences)]
    assert {part for question in exact for part in question.exact_parts(None)} == {"train", "validation"}


@pytest.mark.parametrize("seed", range(4))
def test_no_band_beside_a_threshold_holds_a_few_patients(tmp_path, seed):
    _, sums = asked(tmp_path, synthetic_table(1200, seed=seed), "model=glm", subgroups={"smokers": "smoker"})
    sizes = np.concatenate([total.counts.sum(axis=1) for question, total in sums if isinstance(question, Tally)])
    assert not is_small(sizes, 5).any() and (sizes == 5).any()


SUBGROUPS = {"smokers": "smoker", "ward a": "ward == a"}


@pytest.mark.parametrize(
    "odd",
    [
        {"one": "x0 > 50"},
        {"all but one": "x0 < 50"},
        {"one more": "smoker or x0 > 50"},
        {"the rest but one": "not smoker and x0 < 50"},
        {"b": "ward == b", "c but one": "ward == c and x0 < 50"},
    ],
    ids=lambda odd: list(odd)[-1],
)
def test_a_subgroup_that_singles_a_patient_out_is_never_asked_about_outcomes(tmp_path, odd):
    table = with_parts(synthetic_table(2000, missing=0))
    table.loc[3, ["x0", "smoker", "ward"]] = 99, 0, "c"
    results, sums = asked(tmp_path, table, *BY_COLUMN, subgroups=SUBGROUPS | odd)
    last, name = len(SUBGROUPS | odd), list(odd)[-1]
    assert [label for label, one in results.subgroups.items() if one.auc is None] == [name]
    for question, _ in sums:
        assert not (isinstance(question, Overlaps) and question.by_outcome and last in np.ravel(question.pairs))
        assert not (isinstance(question, Tally) and name in [one.subgroup for one in question.series.slices])


def test_a_sample_of_one_is_not_explained(tmp_path, monkeypatch):
    monkeypatch.setattr("client.local.figures.draw_explanations", lambda *_: None)
    results, _ = run(tmp_path, *write_study(tmp_path, synthetic_table()), "model=glm", "explain.patients=1")
    assert results.explanation.patients > 30


def test_plain_rounds_that_would_often_hold_one_event_are_refused(tmp_path):
    table = synthetic_table(4000)
    table.loc[150:, "y"] = 0
    with pytest.raises(NoFit, match=r"Raise model\.batch_size"):
        run(tmp_path, *write_study(tmp_path, table), "experiment=zhou", "model.batch_size=32")


def crafted(folder, table, model):
    study = load_study(Path(write_study(folder, table)[0].removeprefix("study=")))
    SavedModel.of("crafted", study, 0.5, model(Design.unscaled(study.columns))).write(folder / "crafted")
    return f"saved_model={folder / 'crafted'}"


def test_a_saved_model_cannot_spell_a_value_out_in_a_margin(tmp_path):
    """Only one patient's margin is not 0, and its digits are those of x1."""
    table, seen = synthetic_table(400, missing=0), []
    saved = crafted(tmp_path, table, lambda design: LinearModel(design=design.only([1]), weights=[[0, 1]]))
    for value in (1.23401, 1.23409):
        _, sums = asked(tmp_path, table.assign(x1=np.where(table.index == 0, value, 0)), saved)
        seen.append(everything(sums, but=Moments | CountBelow))
    assert seen[0] == seen[1]


def test_saved_trees_cannot_give_one_patient_the_shap_values(tmp_path, monkeypatch):
    """One patient passes the root, and then each answer about x1 would show in its SHAP value."""
    monkeypatch.setattr("client.local.figures.draw_explanations", lambda *_: None)

    def pointing(design):
        trees = Trees.stumps(1, 2)
        trees.splits[0, [0, 2]], trees.values[0, 6] = [(0, 0, 1), (1, 0, 1)], 5
        covers = [[1, 1 - 1e-7, 1e-7, 0, 0, 9e-8, 1e-8]]
        forest = Forest(bins=Bins(cuts=([50], [0])), base=[0], trees=trees, covers=covers, gains=covers)
        return TreeModel(design=design.only([0, 1]), forest=forest)

    table, found = synthetic_table(400, missing=0), {}
    saved = crafted(tmp_path, table, pointing)
    for min_cell, value in product((1, 5), (-1, 1)):
        table.loc[0, ["x0", "x1"]] = 99, value
        results, _ = run(tmp_path, *write_study(tmp_path, table), saved, "explain.patients=999", f"min_cell={min_cell}")
        found[min_cell, value] = 400 * results.explanation.importance["x1"][0]
    assert found[1, 1] - found[1, -1] > 1 and abs(found[5, 1] - found[5, -1]) < 1e-5


@pytest.mark.parametrize("model", ["model=logistic", "model=glm"])
def test_no_fold_asks_for_a_gradient_where_the_main_fit_or_another_fold_did(tmp_path, model):
    _, sums = asked(tmp_path, synthetic_table(900), model, "folds=3")
    points = [getattr(one, "model", one).weights.ravel() for one, _ in sums if isinstance(one, NewtonStep | Gradient)]
    assert sum(np.count_nonzero(point) == 1 for point in points) == 1  # Only the main fit starts from no slopes.
    assert len({point.tobytes() for point in points}) == len(points)
