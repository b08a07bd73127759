"""model=none, against pandas and Riley's worked examples."""

import json

import numpy as np
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

from common.errors import ConsiliumError
from server.publication.sample_size import needed_for_a_number, needed_for_classes
from tests.support import SURVIVAL, run, study_of, synthetic_table, with_follow_up, write_study


def test_it_describes_every_patient_and_finds_only_the_differences_that_are_there(tmp_path):
    table = synthetic_table(3000, missing=0.05)
    at_a = table["hospital"] == "A"
    table = table.assign(x3=table["x3"] + at_a, x4=table["x4"].mask(at_a & (table.index % 2 == 0)))
    results, out = run(tmp_path, *write_study(tmp_path, table), "model=none", report=True)
    shown = json.loads((out / "results.json").read_text())["patients"]
    assert (shown["n"], shown["outcome"]["1"]) == (len(table), table["y"].sum()) and not (out / "model").exists()
    for name in ("x3", "x4"):
        assert shown["variables"][name]["missing"] == table[name].isna().sum()
        assert shown["variables"][name]["quartiles"] == pytest.approx(
            table[name].quantile([0.25, 0.5, 0.75]).tolist(), abs=0.05
        )
    differing = {(one.name, one.of): one.deviation for one in results.differences if one.differs}
    assert set(differing) == {("x3", "values"), ("x4", "missing")}
    known = table.dropna(subset="x3")
    between = known.groupby("hospital")["x3"].transform("mean").std() / known["x3"].std()
    assert differing["x3", "values"] == pytest.approx(between / np.sqrt(0.75), rel=0.15)


def test_the_survival_curve_is_kaplan_and_meiers(tmp_path):
    table = synthetic_table(2000)
    results, out = run(tmp_path, *study_of(tmp_path, "survival", table), "model=none", report=True)
    curve, followed = results.over_time.by_risk["everyone"].curve, with_follow_up(table)
    reference = SurvfuncRight(followed["days"], followed["ended"])
    expected = 1 - np.interp(curve.x[1:], reference.surv_times, reference.surv_prob)
    assert len(expected) > 5 and curve.y[1:] == pytest.approx(expected, abs=0.01)
    assert list((out / "figures").iterdir())


def test_sample_sizes_are_those_that_pmsampsize_documents():
    assert needed_for_a_number(25, 0.2) == pytest.approx(918, abs=1)
    most_r2 = 1 - np.exp(2 * (0.174 * np.log(0.174) + 0.826 * np.log(0.826)))
    assert needed_for_classes(24, 0.288 / most_r2, 0.174) == pytest.approx(662, abs=1)


@pytest.mark.parametrize("argument", ["compare=[glm]", "test_sites=1", "baselines=[local]", "top_k=2"])
def test_what_needs_a_model_is_refused(tmp_path, argument):
    with pytest.raises(ConsiliumError, match="model=none describes"):
        run(tmp_path, *write_study(tmp_path, synthetic_table(300)), "model=none", argument)


@pytest.mark.parametrize("seed", range(4))
def test_no_few_events_can_be_counted_from_curves_and_their_differences(tmp_path, seed):
    """With nobody censored early, a curve times its patients is a count."""
    table, random = synthetic_table(240, seed=seed), np.random.default_rng(seed)
    days = np.append([380, 390], np.minimum(random.exponential(700, 238).round(), 400))
    days[2:][days[2:] > 365] = 400
    table = table.assign(days=days, ended=(days < 400) * 1)
    study = write_study(tmp_path, table, outcome=SURVIVAL, subgroups={"smokers": "smoker"})
    shown = run(tmp_path, *study, "model=none")[0].over_time
    events, smokers = table["ended"], table["smoker"] == 1

    def counted(curve, patients):
        return dict(zip(curve.x, np.rint(np.array(curve.y) * patients), strict=True))

    everyone, some = (
        counted(shown.by_risk["everyone"].curve, 240),
        counted(shown.by_subgroup["smokers"].curve, smokers.sum()),
    )
    others = [everyone[time] - count for time, count in some.items()]
    for counts, total in ((everyone.values(), events), (some.values(), events[smokers]), (others, events[~smokers])):
        gaps = np.diff([*counts, total.sum()])
        assert len(gaps) > 1 and ((gaps == 0) | (gaps >= 5)).all()
