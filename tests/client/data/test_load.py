import numpy as np
import pytest
from numpy.testing import assert_array_equal

from client.data.load import load_example, load_patients
from client.data.mapping import DataMapping
from common.errors import ConsiliumError, DataError
from common.study import Study

X = {"x": "number"}
ID = {"id": "id"}


def left_out(patients):
    return {reason: count for reason, count in patients.excluded.items() if count}


def study_with(**keys):
    outcome = {"column": "y", "classes": [0, 1]}
    return Study.model_validate({"name": "t", "outcome": outcome, "variables": {"x": {"type": "number"}}} | keys)


def test_every_problem_is_listed_at_once_with_its_place_and_fix(load):
    variables = {"age": "number", "diabetes": "flag", "pulse": "number"}
    with pytest.raises(DataError) as caught:
        load(variables, "id,age,diabetis,pulse,y\n1,old,1,60,0\n,5,0,61,2\n", ID, columns={"puls": "HR"})
    for part in (
        "5 problems",
        "columns.puls: the study has no such variable. Did you mean 'pulse'?",
        "p.csv, column 'id', row 3: blank",
        "p.csv, column 'age', row 2: 'old' is not a number",
        "no column 'diabetes'. Did you mean 'diabetis'?",
        "column 'y', row 3: '2' is none of 0, 1",
    ):
        assert part in str(caught.value)


def test_keys_are_fixed_by_the_ids_text_and_a_row_number_is_such_a_text(load):
    by_id = load(X, "id,x,y\n2,0,0\n002,0,0\n1,0,0\n", ID)
    by_row = load(X, "x,y\n0,0\n0,0\n")
    assert by_row.keys.tolist() == [5082256738353065951, 5869358068239593890]
    assert by_id.keys[[2, 0]].tolist() == by_row.keys.tolist()
    assert by_id.ids.tolist() == ["2", "002", "1"]
    assert len(set(by_id.keys)) == 3


def test_spaces_around_an_id_do_not_make_another_person(load):
    assert load(X, "id,x,y\n a,1,0\nb,1,0\na ,2,0\n", ID | {"stays": "all"}).ids.tolist() == ["a", "b", "a"]


def test_rows_go_as_repeats_only_where_an_id_shows_it(load):
    text = "id,x,y\na,1,0\nb,1,0\na,1.0,0\na,2,0\n"
    assert len(load(X, text)) == 4
    patients = load(X, text, ID | {"stays": "all"})
    assert (patients.ids.tolist(), left_out(patients)) == (["a", "b", "a"], {"repeated row": 1})
    assert patients.keys[0] == patients.keys[2]
    with pytest.raises(DataError, match="row 5: the stay's id is on an earlier row"):
        load(X, text, stay="id")


def test_the_first_stay_is_by_admission_then_order_then_the_file(load):
    text = "id,in,n,x,y\na,2020-02-01,1,1,0\na,2020-01-01,10,2,0\na,2020-01-01,9,3,0\na,2020-01-01,9,4,0\n"
    study = ID | {"stays": "first"}
    assert load(X, text, study, admitted="in").values.tolist() == [[2]]
    assert load(X, text, study, admitted="in", order="n").values.tolist() == [[3]]
    assert left_out(load(X, text, study, order=[])) == {"not the first stay": 3}
    with pytest.raises(DataError, match="`admitted`"):
        load(X, text, study)


def test_a_join_says_what_happens_to_rows_without_a_match(load):
    files = {
        "p.csv": "id,visit,y\na,1,0\nb,2,1\na,3,1\n",
        "j.csv": "visit,x\n3,30\n1,10\n9,90\n",
        "q.csv": "id,x\na,5\n",
    }

    def joined(**join):
        return load(X, files, ID, stay="visit", joins=[{"file": "j.csv"} | join])

    assert_array_equal(joined(unmatched="keep").values[:, 0], [10, np.nan, 30])
    assert left_out(joined(unmatched="exclude")) == {"no match in a joined table": 1}
    assert joined(file="q.csv", per="person", unmatched="exclude").values[:, 0].tolist() == [5, 5]
    with pytest.raises(DataError, match=r"p\.csv, row 3: no row of j\.csv has this id"):
        joined()
    files["j.csv"] = "visit,x\n"
    with pytest.raises(DataError, match="rows 2, 3, 4: no row"):
        joined()


RULES = {
    "outcome": {"classes": ["alive", "dead"], "when": {"dead": "died and day <= 30"}},
    "auxiliary": {"died": {"type": "flag"}, "day": {"type": "number"}, "kg": {"type": "number"}},
    "include": {"adult": "x >= 18"},
    "exclude": {"lost": "not died and day < 30"},
}
HEAVY = X | {"heavy": {"type": "flag", "when": "kg > 100"}}


def test_rules_and_a_derived_outcome_count_each_row_under_one_reason(load):
    text = "x,kg,died,day\n17,,0,5\n,,1,5\n50,,0,5\n50,,1,\n50,101,1,30\n50,100,1,31\n50,,0,\n"
    patients = load(HEAVY, text, RULES)
    assert left_out(patients) == {"not adult": 2, "lost": 1, "outcome unknown": 1}
    assert (patients.ids.tolist(), patients.outcome.tolist(), patients.rows_read) == (["5", "6", "7"], [1, 0, 0], 7)
    assert_array_equal(patients.values[:, 1], [1, 0, np.nan])
    assert patients.values.flags.f_contiguous


def test_prediction_keeps_every_row_and_needs_only_what_features_need(load):
    patients = load(HEAVY, "id,x,kg\na,5,120\na,5,120\n", RULES | ID | {"site": "h"}, {"for_prediction": True})
    assert (patients.values.tolist(), patients.outcome.tolist()) == ([[5, 1], [5, 1]], [-1, -1])


def test_an_absent_variable_is_missing_for_all(load):
    assert np.isnan(load(X, "y\n0\n1\n", columns={"x": {"absent": True}}).values).all()


def test_a_fixed_split_places_everyone_and_divides_no_person(load):
    options = {"split_column": "s"}
    assert load(X, "x,y,s\n1,0,Train\n2,0,val\n3,0,test\n", None, options).part.tolist() == [0, 1, 2]
    with pytest.raises(DataError, match="row 2: the split's column is blank"):
        load(X, "x,y,s\n1,0,\n", None, options)
    with pytest.raises(DataError, match="another side"):
        load(X, "id,x,y,s\na,1,0,train\na,2,0,test\n", ID, options)


def test_taking_rows_keeps_the_layout_and_the_fingerprint_sees_one_value(load):
    patients = load(X | {"z": "number"}, "x,z,y\n1,2,0\n3,,1\n5,6,0\n")
    some = patients.take(np.array([True, True, False]))
    assert (some.values.flags.f_contiguous, some.rows_read, some.excluded) == (True, 2, {})
    assert some.fingerprint() == load(X | {"z": "number"}, "z,x,y\n2,1,0\n,3,1\n").fingerprint()
    assert some.fingerprint() != load(X | {"z": "number"}, "z,x,y\n2,1,0\n0,3,1\n").fingerprint()


def test_in_a_pooled_file_each_hospitals_ids_are_its_own(tmp_path):
    (tmp_path / "p.csv").write_text("id,h,x,y\n1,A,5,0\n1,B,5,0\n")
    assert load_example(study_with(id="id", site="h", stays="first"), tmp_path / "p.csv").sites.tolist() == ["A", "B"]


def test_a_file_for_each_hospital_gives_sites_and_running_row_numbers(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,0\n2,\n")
    (tmp_path / "b.csv").write_text("z,y\n3,1\n")
    example = {"sites": {"A": "a.csv", "B": {"file": "b.csv", "columns": {"x": "z"}}}}
    patients = load_example(study_with(example=example), tmp_path)
    assert (patients.sites.tolist(), patients.ids.tolist(), patients.values.tolist()) == (
        ["A", "B"],
        ["1", "3"],
        [[1], [3]],
    )
    assert left_out(patients) == {"outcome unknown": 1}


def test_a_site_takes_the_examples_spellings_but_never_its_files_or_queries(tmp_path):
    (tmp_path / "own.csv").write_text("id,z,y\na,-1,0\n")
    (tmp_path / "other.csv").write_text("id,w\na,1\n")
    spellings = {"database": "other.db", "query": "SELECT 1", "missing": [-1], "columns": {"x": "z"}}
    site = DataMapping(file="own.csv", like="example")
    assert np.isnan(load_patients(study_with(example=spellings), site, tmp_path).values).all()
    with pytest.raises(ConsiliumError, match="List your own files"):
        load_patients(study_with(id="id", example=spellings | {"joins": ["other.csv"]}), site, tmp_path)


@pytest.mark.parametrize("table", ["../p.csv", "{folder}/p.csv", "~/p.csv", {"database": "p.db", "query": "SELECT 1"}])
def test_an_example_cannot_reach_outside_the_folder_given(tmp_path, table):
    (tmp_path / "data").mkdir()
    for folder in (tmp_path, tmp_path / "data"):
        (folder / "p.csv").write_text("id,x,y\na,1,0\n")
    table = table.format(folder=tmp_path) if isinstance(table, str) else table
    with pytest.raises(ConsiliumError, match="only files inside"):
        load_example(study_with(id="id", example={"file": "p.csv", "joins": [table]}), tmp_path / "data")
