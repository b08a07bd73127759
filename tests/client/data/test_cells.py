from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from common.errors import DataError

nan = np.nan
seeded = settings(derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck))


def column(load, cells, variable="number", spelling=None, **mapping):
    text = "x;y\n" + "".join(f"{cell};0\n" for cell in cells)
    return load({"x": variable}, text, columns={"x": spelling or {}}, **mapping).values[:, 0]


@pytest.mark.parametrize(
    ("cells", "mapping", "expected"),
    [
        (["36,5", "1,234", "-,5"], {}, [36.5, 1.234, -0.5]),
        (["36.5", "1.234", "1e3", "+2", "\u22123"], {}, [36.5, 1.234, 1000, 2, -3]),
        (["1,234.5", "1 234", "1'234.5", "1,234,567"], {}, [1234.5, 1234, 1234.5, 1234567]),
        (["1,234", "7"], {"decimal": "point"}, [1234, 7]),
        (["1,234", "1.234"], {"decimal": "comma"}, [1.234, 1234]),
        (["-1.0", "na", "-1", "5"], {"missing": [-1, "NA"]}, [nan, nan, nan, 5]),
        (["<120", "> 89", "≤0.5"], {"censored": "limit"}, [120, 89, 0.5]),
        (["<120", ">=89"], {"censored": "half"}, [60, 89]),
        (["<120", "3"], {"censored": "missing"}, [nan, 3]),
    ],
)
def test_numbers_are_read_as_written(load, cells, mapping, expected):
    assert_array_equal(column(load, cells, **mapping), expected)


@pytest.mark.parametrize(
    ("cells", "mapping", "cause"),
    [
        (["7", "1,234"], {}, "row 3: '1,234' could have.*`decimal: point`"),
        (["36.5", "1,234"], {}, "'1,234' could have"),
        (["36,5", "1.234"], {}, "'1.234' could have"),
        (["1.234"], {}, "'1.234' could have"),
        (["36,5"], {"decimal": "point"}, "not a number under `decimal: point`"),
        (["<120"], {}, "'<120' is a bound.*`censored: limit`"),
        (["1.5", "none", "inf", "1e999", "1_0", "0x1"], {}, "rows 3, 4, 5, 6, 7: .* is not a number"),
    ],
)
def test_a_doubtful_number_names_its_row_and_the_setting(load, cells, mapping, cause):
    with pytest.raises(DataError, match=cause):
        column(load, cells, **mapping)


@seeded
@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from(["", ",", " "]), st.booleans())
def test_any_number_survives_either_mark_and_any_grouping(load, hundredths, grouping, comma):
    texts = [f"{number / 100:,.2f}".replace(",", grouping) for number in hundredths]
    cells = [text.translate(str.maketrans(".,", ",.")) if comma else text for text in texts]
    assert_array_equal(column(load, cells), np.array(hundredths) / 100)


def test_units_convert_exactly_onto_a_cut_off_before_the_range_applies(load):
    celsius = {"type": "number", "unit": "°C", "range": [30, 43]}
    cells = ["96.8", "98.6 °F", "37.0"]
    assert_array_equal(column(load, cells, celsius, {"unit": "°F"}), [36, 37, nan])
    assert_array_equal(column(load, ["96.8"], celsius, {"factor": "5/9", "offset": "-160/9"}), [36])
    with pytest.raises(DataError, match="`factor`"):
        column(load, ["9"], {"type": "number", "unit": "mmol/L"}, {"unit": "mg/dL"})


def test_a_columns_own_missing_codes_replace_the_tables(load):
    assert_array_equal(column(load, ["99", "0"], spelling={"missing": [0]}, missing=[99]), [99, nan])


def test_levels_match_loosely_but_an_exact_spelling_wins_and_none_is_a_level(load):
    levels = {"type": "category", "levels": ["None", "a", "A", "2"]}
    cells = ["NONE ", "a", "A", "2.0", "two", "n/a"]
    found = column(load, cells, levels, {"values": {"Two": "2"}}, missing=["None", "N/A"])
    assert_array_equal(found, [0, 1, 2, 3, 3, nan])


def test_an_unknown_level_is_an_error_and_so_is_a_sex_in_a_flag(load):
    with pytest.raises(DataError, match="rows 2, 3: 'F', 'M' is none of no, yes"):
        column(load, ["F", "M"], "flag")
    with pytest.raises(DataError, match="Did you mean 'alert'"):
        column(load, ["A"], {"type": "category", "levels": ["alert", "coma"]}, {"values": {"A": "alrt"}})


def hours_after(load, admitted, times, **mapping):
    text = "a;x;y\n" + "".join(f"{admitted};{time};0\n" for time in times)
    return load({"x": "number"}, text, admitted="a", columns={"x": {"since_admission": "hours"}}, **mapping).values[
        :, 0
    ]


STYLES = {
    "%Y-%m-%dT%H:%M:%S": None,
    "%Y/%m/%d %H:%M": None,
    "%Y%m%d %H:%M": None,
    "%Y年%m月%d日 %H:%M": None,
    "%d.%m.%Y %H:%M": None,
    "%d%b%Y:%H:%M:%S": None,
    "%a, %B %d, %Y %I:%M %p": None,
    "%d/%m/%Y %H:%M": "day_first",
    "%m/%d/%y %I:%M%p": "month_first",
    "%H%M on %d%m%Y": "%H%M on %d%m%Y",
}


@seeded
@given(st.lists(st.integers(0, 10**7), min_size=1, max_size=5), st.sampled_from(list(STYLES)))
def test_any_time_survives_any_date_spelling(load, minutes, style):
    start = datetime(2001, 2, 3, 4, 5)
    times = [(start + timedelta(minutes=count)).strftime(style) for count in minutes]
    assert_array_equal(hours_after(load, start.strftime(style), times, dates=STYLES[style]), np.array(minutes) / 60)


def test_day_or_month_first_is_shown_by_the_column_or_asked_for(load):
    assert hours_after(load, "2020-04-01", ["03/04/2020", "13/04/2020"]).tolist() == [48, 288]
    assert hours_after(load, "2020-03-01", ["03/04/2020", "03/13/2020"]).tolist() == [72, 288]
    with pytest.raises(DataError, match=r"'03/04/2020' could have the day or the month first.*`dates: day_first`"):
        hours_after(load, "2020-03-01", ["03/04/2020"])
    with pytest.raises(DataError, match="'2020-02-30' is not a date"):
        hours_after(load, "2020-03-01", ["2020-02-30"])


def test_zones_and_excel_serials_count_and_a_zone_on_one_side_is_refused(load):
    assert hours_after(load, "2020-03-01T00:00Z", ["2020-03-01T05:00+01:30"]).tolist() == [3.5]
    assert hours_after(load, "43900", ["43901,25"], dates="excel").tolist() == [30]
    with pytest.raises(DataError, match="only one names a time zone"):
        hours_after(load, "2020-03-01", ["2020-03-01T05:00Z"])


def test_age_from_a_date_of_birth_turns_on_the_birthday(load):
    text = "born,in,y\n1940-03-01,2021-02-28,0\n1940-03-01,2021-03-01,0\n"
    columns = {"age": {"name": "born", "before_admission": "years"}}
    assert load({"age": "number"}, text, admitted="in", columns=columns).values[:, 0].tolist() == [80, 81]
