import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from common.errors import DataError

nan = np.nan
PATIENTS = "id,in,y\n007,2020-01-01 22:00,0\n7,2020-01-05 08:00,1\n"
SODIUM = {"Na": {"type": "series", "range": [100, 180], "unit": "mmol/L"}}
LONG = {"file": "m.csv", "time": "t", "name": "test", "value": "v"}


def series(load, rows, rules=None, header="id,t,test,v", options=None, **table):
    study = {"id": "id", "time_series": {"windows": {"all": [0, 48]}} | (rules or {})}
    files = {"p.csv": PATIENTS, "m.csv": "\n".join([header, *rows]) + "\n"}
    return load(SODIUM, files, study, options, admitted="in", measurements=[LONG | table]).values


def test_a_lab_named_na_is_summarised_within_the_window_and_range_for_the_right_id(load):
    rows = ["007,36:15,Na,150", "007,-0:30,Na,101", "007,48:01,Na,102", "007,0:00, NA,140", "007,48:00,Na,130"]
    rows += ["007,5:00,Na,1400", "007,,Na,103", "007,1:00,K,haemolysed", "8,1:00,Na,104"]
    assert_array_equal(series(load, rows), [[140, 130, 130, 150, 140, 3], [nan, nan, nan, nan, nan, 0]])


@pytest.mark.parametrize(("rule", "expected"), [("mean", 135), ("first", 140), ("last", 130)])
def test_values_at_one_time_follow_the_studys_rule_and_a_repeat_counts_once(load, rule, expected):
    rows = ["7,30:00,Na,140", "7,30:00,Na,140", "7,30:00,Na,130"]
    assert series(load, rows, {"same_time": rule, "summaries": ["mean", "count"]})[1].tolist() == [expected, 1]


@pytest.mark.parametrize(
    ("time", "table"),
    [
        ("3:00", {"times": "elapsed"}),
        ("01:00", {"times": "clock"}),
        ("180", {"times": "minutes"}),
        ("0.125", {"times": "days"}),
        ("0 days 03:00:00", {"times": "elapsed"}),
        ("2020-01-02 01:00", {}),
        ("2020-01-02,1:00 AM", {"time": ["day", "t"], "header": "id,day,t,test,v"}),
    ],
)
def test_every_kind_of_time_becomes_time_since_admission(load, time, table):
    rules = {"windows": {"before": [0, 3], "at": [3, 3.001]}, "summaries": ["count"]}
    assert series(load, [f"007,{time},Na,140"], rules, **table)[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        (["7,14:30,Na,140"], {}, "`times: clock` or `times: elapsed`"),
        (["7,90,Na,140"], {}, "'90' has no unit"),
        (["7,30:00,Na,high"], {}, "column 'v of Na', row 2: 'high' is not a number"),
        (["7,30:00,Na+,140"], {}, r"no measurement 'Na'. Did you mean 'Na\+'"),
        (["7,30:00,Na,140", "7,,Na,141"], {"undated": "error"}, "row 3: blank has no time"),
        (["7,30:00,Na,140", "7,30:00,Na,141"], {"rules": {"same_time": "error"}}, "rows 2, 3: different values"),
        (["07,30:00,Na,140"], {}, "no id matches.*'07'.*'007'"),
        (["7,30:00,Na,140,mg"], {"unit": "u", "header": "id,t,test,v,u"}, "row 2: 'mg' is not a unit"),
    ],
)
def test_doubtful_measurements_name_the_cause(load, rows, settings, cause):
    with pytest.raises(DataError, match=cause):
        series(load, rows, **settings)


def test_each_row_may_have_its_own_unit_and_undated_rows_may_count_at_admission(load):
    rows = ["7,30:00,Na,150000,µmol/L", "7,,Na,140,mmol/l"]
    values = series(load, rows, header="id,t,test,v,u", unit="u", undated="admission")
    assert values[1, :2].tolist() == [140, 150]


def test_a_test_that_no_new_patient_had_is_missing_in_prediction(load):
    assert series(load, ["7,30:00,K,4"], options={"for_prediction": True})[:, -1].tolist() == [0, 0]


def test_a_wide_table_may_hold_the_patients_too_with_the_id_on_first_rows(load):
    study = {"id": "id", "time_series": {"windows": {"all": [0, 48]}, "summaries": ["last"]}}
    text = "id,h,age,Na,y\nb,1,70,140,1\n,2,,141,1\n,3,70,,\na,1,60,,0\n"
    mapping = {"time": "h", "times": "hours", "id_on_first_row": True}
    patients = load({"age": "number"} | SODIUM, text, study, **mapping)
    assert_array_equal(patients.values, [[70, 141], [60, nan]])
    assert (patients.ids.tolist(), patients.outcome.tolist()) == (["b", "a"], [1, 0])
    with pytest.raises(DataError, match="column 'age', row 4: '71' differs"):
        load({"age": "number"} | SODIUM, text.replace("3,70", "3,71"), study, **mapping)


def test_a_persons_dated_measurements_go_to_the_stay_whose_window_holds_them(load):
    study = {"id": "id", "time_series": {"windows": {"all": [0, 48]}, "summaries": ["mean"]}}
    stays = "id,in,y\na,2020-01-01,0\nb,2020-01-01,0\na,2020-06-01,1\n"
    labs = "id,t,Na\na,2020-06-02,150\nb,2020-01-01,120\na,2020-01-02,130\n"
    mapping = {"admitted": "in", "measurements": [{"file": "m.csv", "time": "t"}]}
    assert load(SODIUM, {"p.csv": stays, "m.csv": labs}, study, **mapping).values[:, 0].tolist() == [130, 120, 150]
    with pytest.raises(DataError, match="several stays"):
        load(SODIUM, {"p.csv": stays, "m.csv": "id,t,Na\na,30:00,150\n"}, study, **mapping)


@settings(derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.sampled_from(["007", "7"]), st.integers(-1, 7), st.integers(97, 104)), min_size=1))
def test_summaries_equal_a_plain_calculation(load, readings):
    rules = {"windows": {"early": [0, 3], "late": [3, 6]}}
    assume(
        2 * sum(value < 100 for _, hour, value in readings if 0 <= hour <= 6) <= sum(0 <= r[1] <= 6 for r in readings)
    )
    values = series(load, [f"{who},{hour},Na,{value}" for who, hour, value in readings], rules, times="hours")
    for row, patient in zip(values, ["007", "7"], strict=True):
        expected = []
        for hours in ([0, 1, 2], [3, 4, 5, 6]):
            each = [{v for who, at, v in readings if (who, at) == (patient, hour) and v >= 100} for hour in hours]
            seen = [np.mean(list(at_once)) for at_once in each if at_once]
            expected += [seen[0], seen[-1], min(seen), max(seen), np.mean(seen), len(seen)] if seen else [*[nan] * 5, 0]
        assert_allclose(row, expected)
