import numpy as np
import pytest

from common.study import load_study
from common.study.scores import Score

PTE = load_study("pte")
WELL = {"age": 50, "systolic_bp": 120, "pulse": 80, "temperature": 37, "respiratory_rate": 18, "calcium": 2.3}
WELL |= {"oxygen_saturation": 97}


@pytest.mark.parametrize(
    ("findings", "pesi", "spesi", "pumch"),
    [
        ({}, 50, 0, 0),
        ({"age": 80}, 80, 0, 0),
        ({"age": 81}, 81, 1, 2),
        ({"male": 1}, 60, 0, 1),
        ({"cancer": 1}, 80, 1, 5),
        ({"heart_failure": 1}, 60, 1, 2),
        ({"lung_disease": 1}, 60, 1, 3),
        ({"heart_failure": 1, "lung_disease": 1}, 70, 1, 5),
        ({"heart_failure": np.nan, "lung_disease": 1}, 60, 1, 3),
        ({"pulse": 109}, 50, 0, 0),
        ({"pulse": 110}, 70, 1, 3),
        ({"systolic_bp": 100}, 50, 0, 0),
        ({"systolic_bp": 99}, 80, 1, 3),
        ({"respiratory_rate": 30}, 50, 0, 0),
        ({"respiratory_rate": 31}, 70, 0, 0),
        ({"temperature": 36}, 50, 0, 0),
        ({"temperature": 35.9}, 70, 0, 0),
        ({"altered_mental_status": 1}, 110, 0, 2),
        ({"oxygen_saturation": 90}, 50, 0, 0),
        ({"oxygen_saturation": 89}, 70, 1, 1),
        ({"calcium": 2.14}, 50, 0, 0),
        ({"calcium": 2.13}, 50, 0, 1),
        (dict.fromkeys(WELL, np.nan), 0, 0, 0),
    ],
)
def test_scores_match_worked_cases_on_both_sides_of_each_cut_off(findings, pesi, spesi, pumch):
    values = np.array([[(WELL | findings).get(feature.name, 0) for feature in PTE.features]], float)
    assert [score.points(PTE.features, values)[0] for score in PTE.scores.values()] == [pesi, spesi, pumch]


def test_low_risk_ends_at_pesi_85_and_spesi_0_and_is_not_stated_for_pumch():
    limits = {score.label: score.high_risk_from for score in PTE.scores.values()}
    assert limits == {"PESI": 86, "sPESI": 1, "PUMCH": None}


def test_an_item_needs_one_known_input():
    with pytest.raises(ValueError, match="either `when`"):
        Score.model_validate({"label": "S", "items": [{"points": 1}]})
    with pytest.raises(ValueError, match="Did you mean 'age'"):
        Score.model_validate({"label": "S", "items": [{"per": "ag"}]}).check(PTE.all_features)
