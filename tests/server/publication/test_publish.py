"""`publish` on an analysis that is written out by hand: no hospital, and no federation."""

import numpy as np
import pytest

from common.analysis.analyse import Analysis
from common.analysis.development import Development
from common.analysis.evaluation.assessment import Assessment
from common.analysis.evaluation.bands import Bands
from common.analysis.evaluation.measurement import Measured
from common.analysis.fitting import Fitted
from common.analysis.moments import Spread
from common.analysis.overview import Overview
from common.models.design import Design
from common.models.predictors import LinearModel
from common.parts import PARTS
from common.protocol.plan import Member, Plan
from common.study import Study
from server.publication.publish import Circumstances, publish
from simulation.simulate import SimulationConfig

STUDY = Study.model_validate(
    {"name": "s", "outcome": {"column": "y", "classes": ["0", "1"]}, "variables": {"smoker": {"type": "flag"}}}
)


def analysis(test_counts, smokers, excluded, min_cell=5):
    """`test_counts` is [low and high risk, (others, events)]. 200 patients train."""
    settings = SimulationConfig.of(["model=glm", f"min_cell={min_cell}"]).settings(test_hospitals=False)
    plan = Plan(study=STUDY, settings=settings, roster={"A": Member(role="train", certificate="")}, own_results=True)
    counts = {"train": np.array([[100, 20], [30, 50]]), "test": np.array(test_counts)}
    measured = {
        part: Measured(STUDY.kind, [Bands(np.float32([0.5]), one, one.sum(axis=1) * [0.2, 0.6])], 0.5, one.T)
        for part, one in counts.items()
    }
    census = {part: counts.get(part, np.zeros((1, 2), int)).sum(axis=0) for part in PARTS}
    patients = np.array([sum(census.values()).sum()])
    overview = Overview(census, Spread(patients, smokers / patients, np.array([0.3])), [], [], {})
    fitted = Fitted(model=LinearModel(design=Design.unscaled(STUDY.columns), weights=[[0, 1]]), rounds=1)
    assessment = Assessment({"glm": 0.5}, None, {"glm": measured}, {}, "test", {}, {})
    return Analysis(plan, overview, {}, np.array(excluded), Development({"glm": fitted}, {}, []), assessment, None)


def published(*arguments, **options):
    return publish(analysis(*arguments, **options), Circumstances("run", None, {}))


def test_large_counts_are_shown_with_the_measures_that_follow_from_them():
    results = published([[60, 10], [20, 30]], 40, [7, 0, 0, 0])
    test = results.metrics["test"]
    assert (test.confusion, test.recall, test.specificity, test.auc) == (((60, 20), (10, 30)), 0.75, 0.75, 0.75)
    assert test.observed_expected == pytest.approx(40 / 44)
    assert results.patients.variables["smoker"].counts == {"yes": 40, "no": 280} and results.flow.read == 327


def test_small_counts_are_hidden_with_all_that_would_give_them_away():
    small = ([[60, 2], [20, 38]], 3, [4, 0, 0, 0])
    results = published(*small)
    test = results.metrics["test"]
    assert test.hidden and test.confusion is test.recall is test.accuracy is test.auc is None
    assert results.patients.variables["smoker"].counts == {"yes": None, "no": None}
    assert results.flow.read is results.flow.excluded["repeated row"] is None
    assert published(*small, min_cell=1).metrics["test"].confusion == ((60, 20), (2, 38))


def test_a_part_with_few_events_shows_no_measure_and_hides_the_pooled_outcomes():
    results = published([[60, 1], [20, 2]], 40, [0, 0, 0, 0])
    assert results.metrics["test"].auc is results.metrics["test"].classes is None
    assert results.patients.outcome == {"0": None, "1": None} and results.metrics["train"].classes == (130, 70)
