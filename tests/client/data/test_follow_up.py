"""Follow-up as exports really have it."""

import pytest

from common.errors import ConsiliumError
from tests.support import SURVIVAL, run, synthetic_table, with_follow_up, write_study


def followed(load, rows, header="days,ended", outcome=None, study=None, **mapping):
    text = f"x,{header}\n" + "".join(f"{place},{row}\n" for place, row in enumerate(rows))
    return load({"x": "number"}, text, {"outcome": SURVIVAL | (outcome or {})} | (study or {}), **mapping)


def test_a_time_of_0_ties_and_an_event_on_the_last_day_are_kept(load):
    patients = followed(load, ["0,1", "0,0", "7,yes", "7,no", "365,1", "366,1"], outcome={"until": 365})
    assert patients.response[:, 0].tolist() == [0, 0, 7, 7, 365, 365]
    assert patients.outcome.tolist() == [1, 0, 1, 0, 1, 0]


def test_the_time_comes_from_two_dates(load):
    rows = ["2020-02-28,2020-03-01,1", "2020-01-01,2020-01-01,1", "2019-01-01,2021-01-01,0"]
    columns = {"days": {"name": "last", "since_admission": "days"}}
    patients = followed(load, rows, "first,last,ended", admitted="first", columns=columns)
    assert patients.response[:, 0].tolist() == [2, 0, 731]
    with pytest.raises(ConsiliumError, match=r"negative|before admission"):
        followed(load, [*rows, "2020-05-01,2020-04-01,1"], "first,last,ended", admitted="first", columns=columns)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("-3,1,0", "days is negative"),
        ("-3,0,0", "days is negative"),
        (",1,0", "there is an event, and days is blank"),
        ("5,1,9", "start is after days"),
        ("5,1,", "start is blank or negative"),
        ("5,2,0", "ended"),
    ],
)
def test_follow_up_that_cannot_be_right_is_refused_with_its_row(load, row, message):
    with pytest.raises(ConsiliumError, match=message) as error:
        followed(load, ["9,1,0", row], "days,ended,start", {"entry": "start"})
    assert " 3" in str(error.value)


def test_unknown_follow_up_and_a_rule_of_the_study_are_counted(load):
    patients = followed(load, ["9,1", ",0", "4,", "-1,1"], study={"exclude": {"a negative time": "days < 0"}})
    assert len(patients) == 1
    assert {reason: count for reason, count in patients.excluded.items() if count} == {
        "outcome unknown": 2,
        "a negative time": 1,
    }


def test_the_first_of_several_events_ends_the_follow_up(load):
    rows = ["10,1,50,1", "60,0,50,1", "20,1,20,1", "30,0,40,0"]
    joined = followed(load, rows, "days,ended,last,died", {"also": {"died": "last"}})
    competing = followed(load, rows, "days,ended,last,died", {"competing": {"died": "last"}})
    assert joined.response[:, 0].tolist() == competing.response[:, 0].tolist() == [10, 50, 20, 30]
    assert (joined.outcome.tolist(), competing.outcome.tolist()) == ([1, 1, 1, 0], [1, 2, 1, 0])


def test_a_horizon_past_the_follow_up_stops_the_run(tmp_path):
    study = write_study(tmp_path, with_follow_up(synthetic_table(600)), outcome=SURVIVAL | {"horizons": [100, 2000]})
    with pytest.raises(ConsiliumError, match="followed as long as the horizon 2000"):
        run(tmp_path, *study, "model=cox")
