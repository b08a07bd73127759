"""Exports that look right and could be misread. Each gives the right value, or a refusal that names the cause."""

import io
import zipfile
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from client.data.load import load_example
from client.data.mapping import ColumnMapping
from common.errors import DataError
from tests.client.data.test_load import study_with

nan = np.nan
X, ID = {"x": "number"}, {"id": "id"}
AGE = {"age": {"type": "number", "unit": "years"}}
DEATH = {
    "outcome": {"classes": ["alive", "dead"], "when": {"dead": "days is not missing and days <= 30"}},
    "auxiliary": {"days": {"type": "number", "unit": "days", "range": [0, 3650]}},
}


@pytest.mark.parametrize(
    ("study", "mapping"),
    [({}, {}), ({}, {"admitted": "in"}), ({"stays": "first"}, {}), ({"stays": "first"}, {"admitted": "in"})],
)
@pytest.mark.parametrize("again", ["", "2020-01-01"])
def test_a_follow_up_row_never_lends_its_values_to_the_outcome(load, study, mapping, again):
    with pytest.raises(DataError, match=r"row 3: this id is on an earlier row.*visits or events"):
        load(X, f"id,in,x,y\na,2020-01-01,1,\na,{again},9,1\n", ID | study, **mapping)


def test_stays_that_the_site_or_the_study_explains_are_kept(load):
    text = "id,n,in,x,y\na,1,2020-01-01,1,0\na,2,2020-05-01,2,1\n"
    assert [len(load(X, text, ID, **said)) for said in ({"stay": "n"}, {"admitted": "in"})] == [2, 2]
    assert len(load(X, text, ID | {"stays": "all"})) == 2
    assert study_with(id="id", stays="all").digest == study_with(id="id").digest


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        (["1.23457E+11", "7"], "rounded number"),
        (["NA", "7"], "every row needs its id"),
        (["007", "123"], "has the id '7'"),
    ],
)
def test_ids_that_have_lost_something_are_refused(load, ids, cause):
    files = {"p.csv": "id,y\n" + "".join(f"{one},0\n" for one in ids), "j.csv": "id,x\n7,1\n123,2\n"}
    with pytest.raises(DataError, match=cause):
        load(X, files, ID, joins=[{"file": "j.csv", "unmatched": "keep"}])


@pytest.mark.parametrize(
    ("cell", "listed"), [("340", "0340"), ("0340", "340"), ("250.00", "250.0"), ("410.1", "410.10")]
)
def test_codes_that_differ_in_their_zeros_are_different(load, cell, listed):
    with pytest.raises(DataError, match=f"'{cell}' is none of"):
        load({"x": "flag"}, f"x,y\n{listed},0\n{cell},1\n", columns={"x": {"values": {listed: "yes"}}})


@pytest.mark.parametrize(
    ("variables", "header"), [(["a_b"], "a__b"), (["a"], "a_"), (["a"], "_a"), (["na", "NA"], "NA")]
)
def test_a_column_is_not_taken_for_another(load, variables, header):
    with pytest.raises(DataError, match=f"no column '{variables[0]}'"):
        load(dict.fromkeys(variables, "number"), f"{header},y\n1,0\n")


def test_an_exact_name_in_a_later_table_wins_over_a_loose_one(load):
    assert load(X, {"p.csv": "id,X,y\n1,5,0\n", "j.csv": "id,x\n1,7\n"}, ID, joins=["j.csv"]).values.tolist() == [[7]]


def test_a_hospital_is_one_whatever_its_case(tmp_path):
    (tmp_path / "p.csv").write_text("h,x,y\nNorth,1,0\nnorth ,2,0\nNORTH,3,1\nNA,4,1\n")
    assert load_example(study_with(site="h"), tmp_path / "p.csv").sites.tolist() == ["North"] * 3 + ["NA"]


@pytest.mark.parametrize(
    ("born", "admitted", "dates", "age"),
    [
        ("16/07/52", "03/04/20", "day_first", 67),
        ("16-Jul-52", "2020-04-03", None, 67),
        ("160752", "030420", "%d%m%y", 67),
        ("03/04/20", "03/04/20", "day_first", 0),
        ("7/16/1952", "4/3/2020 1430", "%m/%d/%Y %H%M", 67),
        ("1952-07-16", "43924", "excel", 67),
        ("1950-03-01T00:00+09:00", "2020-02-29T20:00+09:00", None, 69),
        ("1950-03-01", "2020-03-01T00:30+02:00", None, 70),
    ],
)
def test_ages_are_right_however_the_dates_are_spelt(load, born, admitted, dates, age):
    columns = {"age": {"name": "b", "before_admission": "years"}}
    assert load(AGE, f"b,a,y\n{born},{admitted},0\n", admitted="a", dates=dates, columns=columns).values[0, 0] == age


def test_a_child_among_adults_from_a_two_digit_year_is_pointed_out_and_no_birth_follows_admission(
    load, caplog, monkeypatch
):
    monkeypatch.setattr("common.command.log.propagate", True)
    mapping = {"admitted": "a", "columns": {"age": {"name": "b", "before_admission": "years"}}}
    text = "b,a,y\n" + "".join(f"1-Jan-{year},2020-04-03,0\n" for year in (18, 40, 50))
    assert load(AGE, text, **mapping).values[:, 0].tolist() == [2, 80, 70] and "row 2 of the patients" in caplog.text
    with pytest.raises(DataError, match=r"row 2 of the patients: this date is after the admission"):
        load(AGE, "b,a,y\n2020-07-16,2020-04-03,0\n", **mapping)


def outcomes(load, pairs, study=DEATH, **mapping):
    text = "x,a,d\n" + "".join(f"1,{admitted},{died}\n" for admitted, died in pairs)
    columns = {"days": {"name": "d", "since_admission": "days"}}
    return load(X, text, study, admitted="a", columns=columns, **mapping).outcome.tolist()


def test_a_date_alone_against_a_time_counts_whole_days(load):
    noon = "2020-04-03 12:00"
    assert outcomes(load, [(noon, "2020-04-03"), (noon, "2020-05-03"), (noon, "2020-05-04")]) == [1, 1, 0]
    assert outcomes(load, [(noon, "2020-04-03"), (noon, "2020-04-09 08:00")]) == [1, 1]
    assert outcomes(load, [("2020-04-03", "2020-05-03 15:00"), ("2020-04-03", "2020-05-04 01:00")]) == [1, 0]


@pytest.mark.parametrize(
    "code", ["1900-01-01 00:00:00.000", "12/31/9999", "0000-00-00", "0001-01-01", "1970-01-01 01:00"]
)
def test_a_placeholder_is_no_date_of_death(load, code):
    unbounded = DEATH | {"auxiliary": {"days": {"type": "number"}}}
    assert outcomes(load, [("2020-04-03", code), ("2020-04-03", "2020-04-05")], unbounded, missing=["1970-01-01"]) == [
        0,
        1,
    ]


@pytest.mark.parametrize("span", [None, [0, 3650]])
def test_a_death_before_admission_decides_no_outcome(load, span):
    study = DEATH | {"auxiliary": {"days": {"type": "number", "range": span}}}
    with pytest.raises(DataError, match=r"row 2: days is (before admission|outside its range), and that decides"):
        outcomes(load, [("2020-04-03", "2020-04-01"), ("2020-04-03", "2020-04-05")], study)


def test_the_afternoon_stays_the_afternoon_and_a_pattern_that_cannot_be_right_is_refused(load):
    mapping = {"admitted": "a", "columns": {"x": {"since_admission": "hours"}}}
    text = "a,x,y\n03042020 09.00 AM,03042020 02.30 PM,0\n"
    assert load(X, text, dates="%d%m%Y %H.%M %p", **mapping).values[0, 0] == 5.5
    for pattern, cause in (("%d%M%Y", "%M is the minute"), ("%d%m%Y %I.%M", "%I needs %p")):
        with pytest.raises(DataError, match=cause):
            load(X, text, dates=pattern, **mapping)


@pytest.mark.parametrize(
    ("stated", "wanted", "value"), [("days", "hours", 48), ("hours", "d", 2), ("years", "days", 2)]
)
def test_a_time_from_two_dates_comes_in_the_studys_unit(load, stated, wanted, value):
    variables, columns = {"x": {"type": "number", "unit": wanted}}, {"x": {"before_admission": stated}}
    assert load(variables, "x,a,y\n2020-01-01,2020-01-03,0\n", admitted="a", columns=columns).values[0, 0] == value


KEYS = {
    "name": "other",
    "absent": True,
    "missing": ["5", "2020-01-05"],
    "values": {"7": "70"},
    "censored": "half",
    "unit": "days",
    "factor": 3,
    "offset": 2,
    "since_admission": "hours",
    "before_admission": "hours",
    "part": 1,
    "row": "baseline",
}


@pytest.mark.parametrize("keys", [*combinations(KEYS, 1), *combinations(KEYS, 2)], ids=" ".join)
def test_every_key_of_a_column_and_every_pair_takes_effect_or_is_refused(load, keys):
    assert set(KEYS) == set(ColumnMapping.model_fields)
    dated = any("admission" in key for key in keys)
    cells = ["2020-01-05", "2020-01-07", "2020-01-09"] if dated else ["5", "7", "<9" if "censored" in keys else "9"]
    text = "a,x,other,y\n" + "".join(f"2020-01-06,{a},{b},0\n" for a, b in zip(cells, cells[::-1], strict=True))

    def result(chosen):
        try:
            columns = {"x": {key: KEYS[key] for key in chosen}}
            return repr(load({"x": {"type": "number", "unit": "hours"}}, text, admitted="a", columns=columns).values)
        except DataError, ValueError:
            return None

    if (both := result(keys)) is not None and not ("unit" in keys and {"factor", "offset"} & set(keys)):
        assert all(result(set(keys) - {key}) != both for key in keys)


@pytest.mark.parametrize(
    "mapping",
    [
        {"sheet": "S"},
        {"member": "m"},
        {"database": "d.db"},
        {"times": "hours"},
        {"order": "x"},
        {"measurements": ["p.csv"]},
    ],
    ids=lambda mapping: next(iter(mapping)),
)
def test_a_key_of_a_table_that_would_do_nothing_is_refused(load, mapping):
    with pytest.raises(DataError, match=f"`{next(iter(mapping))}` would have no effect"):
        load(X, "id,x,y\n1,1,0\n", ID, **mapping)


def firsts(load, rows, unit="mg/L", column=None, **mapping):
    files = {
        "p.csv": "id,y\n" + "".join(f"{n},0\n" for n in range(len(rows))),
        "l.csv": "id,t,n,v,u\n" + "".join(f"{n},1,x,{row}\n" for n, row in enumerate(rows)),
    }
    study = ID | {"time_series": {"windows": {"all": [0, 24]}, "summaries": ["first"]}}
    labs = [{"file": "l.csv", "time": "t", "times": "hours", "name": "n", "value": "v", "unit": "u"}]
    variables = {"x": {"type": "series", "unit": unit}}
    return load(variables, files, study, measurements=labs, columns={"x": column or {}}, **mapping).values[:, 0]


def test_each_row_is_converted_by_its_own_unit(load):
    assert_array_equal(
        firsts(load, ["12,mg/dL", "12,", "12,?", "NULL,NULL", ",junk"], missing=["?"]), [120] * 3 + [nan] * 2
    )
    assert_array_equal(firsts(load, ["12,mg/dL", "12,mg/L", "1,"], column={"unit": "g/L"}), [120, 12, 1000])
    assert_array_equal(firsts(load, ["7,K/uL", "8,10*3/uL", "9,x10E9/L", "5000,/mm3"], "10^9/L"), [7, 8, 9, 5])
    by_hand = {"unit": "mg/dL", "factor": 88.4}
    assert_array_equal(firsts(load, ["1,mg/dL", "10,mg/L", "0.1,mmol/L"], "µmol/L", by_hand), [88.4, 88.4, 100])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "row 4: blank where x has several units"),
        ({"unit": ""}, "no `unit` to convert"),
        ({"column": {"factor": 2}}, "which `unit`"),
    ],
)
def test_rows_whose_unit_cannot_be_known_are_refused(load, settings, cause):
    with pytest.raises(DataError, match=cause):
        firsts(load, ["12,mg/dL", "12,mg/L", "12,"], **settings)


def test_a_row_of_units_converts_or_refuses(load):
    assert load({"x": {"type": "number", "unit": "mg/L"}}, "x,y\n[mg/dL],\n12,0\n").values.tolist() == [[120]]
    with pytest.raises(DataError, match="'mg/dl' is not a unit that can be turned into mmol/L"):
        load({"x": {"type": "number", "unit": "mmol/L"}}, "x,y\nmg/dL,\n12,0\n")


def test_a_patient_is_not_taken_for_units_or_for_a_total(load):
    variables = {"hip": {"type": "category", "levels": ["total", "m"]}, "x": "number"}
    assert len(load(variables, "hip,x,y\nm,,no\ntotal,2,no\nm,1,no\ntotal,3,yes\n")) == 4


def test_a_variable_in_the_wrong_unit_is_refused_at_any_one_hospital_but_a_common_code_is_not(load, tmp_path):
    ranged = {"x": {"type": "number", "unit": "years", "range": [0, 110]}}
    rows = "".join(f"{'AB'[n < 6]},{(50 + n) * (365 if n < 6 else 1)},0\n" for n in range(30))
    (tmp_path / "pooled.csv").write_text("h,x,y\n" + rows)
    with pytest.raises(
        DataError, match=r"x at B: 6 of 6 values are outside the study's 0 to 110 years(?s:.*)`example:`"
    ):
        load_example(study_with(site="h", variables=ranged), tmp_path / "pooled.csv")
    assert np.isnan(load(ranged, "x,y\n50,0\n" + "-1,0\n" * 9).values).sum() == 9


@pytest.mark.parametrize("cell", ["", "NULL"])
def test_a_hospital_must_say_that_it_lacks_a_blank_variable(load, cell):
    text = "x,y\n" + f"{cell},0\n" * 20
    with pytest.raises(DataError, match=r"Blank for every patient: x.*absent: true"):
        load(X, text)
    assert len(load(X, text, columns={"x": {"absent": True}})) == 20


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(f"export/{name}.csv", text)
    return content.getvalue()


def test_a_zip_gives_the_member_that_has_the_columns(load):
    codebook = {"codebook": "name,meaning\nx,a lab\ny,death\n", "logo": "\0\1\0\0", "data": "x,y\n1,0\n"}
    assert load(X, {"p.zip": zipped(**codebook)}).values.tolist() == [[1]]
    two = {"p.zip": zipped(old="x,y\n1,0\n", new="x,y\n2,0\n")}
    assert load(X, two, member="new.csv").values.tolist() == [[2]]
    with pytest.raises(DataError, match=r"several.*`member`"):
        load(X, two)
    locked = bytearray(zipped(data="x,y\n1,0\n"))
    locked[locked.index(b"PK\1\2") + 8] |= 1
    with pytest.raises(DataError, match="is encrypted"):
        load(X, {"p.zip": bytes(locked)})


def test_an_id_whose_letters_depend_on_a_guessed_encoding_is_shown(load, caplog, monkeypatch):
    monkeypatch.setattr("common.command.log.propagate", True)
    assert load(X, "id,x,y,note\nA1,1,0,é\n".encode("cp1252"), ID) and not caplog.messages
    assert load(X, "id,x,y\nÖ1,1,0\n".encode("cp1252"), ID).ids.tolist() == ["Ö1"]
    assert "read as windows-1252" in caplog.text and "'Ö1'" in caplog.text


@pytest.mark.parametrize(
    ("last", "patients"),
    [
        ("total,3,65,0", 3),
        ("total,9,130,1", 3),
        ("average,,65,0", 3),
        ("Total (n=2),,130,1", 2),
        ("Mean,,65,0.5", 2),
    ],
)
def test_the_last_row_is_a_total_only_if_all_of_it_adds_up(load, last, patients):
    text = f"op,id,x,y\ntotal,1,50,0\npartial,2,80,1\n{last}\n".replace("average,,", "average,3,")
    assert len(load(X, text, ID)) == patients


def test_a_unit_that_is_not_known_in_a_row_of_units_is_refused(load):
    with pytest.raises(DataError, match="'pounds' is not a unit"):
        load(AGE | {"x": {"type": "number", "unit": "kg"}}, "age,x,y\nyears,pounds,\n60,154,0\n")


def test_a_cell_that_names_its_own_unit_is_converted_once(load):
    assert_array_equal(firsts(load, ["45%,%", "45,%"], "fraction"), [0.45, 0.45])
    assert_array_equal(firsts(load, ["90 mg/dL,", "1,g/L"], "mg/dL"), [90, 100])


@pytest.mark.parametrize("admitted", ["", "1900-01-01"])
def test_a_death_with_no_admission_to_count_from_makes_no_survivor(load, admitted):
    with pytest.raises(DataError, match="row 2: days has a date but no admission"):
        outcomes(load, [(admitted, "2020-04-05"), ("2020-04-03", "")])


def test_one_patients_dates_do_not_change_anothers(load):
    late = ("2020-01-01", "2020-01-31 09:00")
    assert outcomes(load, [late]) == outcomes(load, [late, ("2020-01-01 08:00", "")])[:1] == [1]


def test_dots_mean_day_first_only_if_no_column_shows_otherwise(load):
    with pytest.raises(DataError, match="could have the day or the month first"):
        outcomes(load, [("04.03.2020", "04.14.2020")])


def test_visits_are_not_stays_even_with_a_date_for_each(load):
    text = "id,in,x,y\n" + "".join(f"{n},2020-01-01,1,\n{n},2020-01-31,9,1\n" for n in range(3))
    with pytest.raises(DataError, match="visits or events"):
        load(X, text, ID, admitted="in")


def test_the_way_that_r_writes_a_round_id_is_exact(load):
    assert load(X, "id,x,y\n99999,1,0\n1e+05,1,0\n", ID).ids.tolist() == ["99999", "100000"]
