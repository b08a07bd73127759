import bz2
import csv
import datetime
import gzip
import io
import lzma
import sqlite3
from contextlib import closing

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from client.data.findings import Findings
from client.data.load import load_example, load_patients
from client.data.mapping import DataMapping, Source
from client.data.sources import read_table
from common.errors import DataError
from common.study import load_study
from tests.client.data.exports import write_exports

VARIABLES = {"age": "number", "ward": {"type": "category", "levels": ["None", "Süd"]}}
CLEAN = "age,ward,y\n71.5,None,0\n,Süd,1\n"
VALUES = [[71.5, 0], [np.nan, 1]]
seeded = settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))


def test_five_unlike_exports_give_the_patients_of_the_clean_file(tmp_path):
    study, (clean, mappings) = load_study("pte"), write_exports(tmp_path)
    pooled = load_example(study, clean)
    assert len(pooled) == 2902
    for name, mapping in mappings.items():
        patients = load_patients(study, DataMapping.model_validate(mapping), tmp_path / name)
        expected = pooled.take(pooled.sites == name)
        assert_array_equal(patients.values, expected.values, err_msg=name)
        assert_array_equal(patients.ids, expected.ids)
        assert patients.fingerprint() == expected.fingerprint()


@pytest.mark.parametrize(
    ("name", "content", "mapping"),
    [
        ("p.csv", CLEAN, {}),
        ("p.csv", "\ufeffage;ward;y\r\n71,5;None;0\r\n;Süd;1", {}),
        ("p.tsv", " AGE \tWard\tY\n 71.5\u00a0\t NONE\tno\n  \tsüd \tYES\n", {}),
        ("p.csv", 'Export, March\n"of ward 3"\n\nage,ward,y\n\n71.5,None,0\n,,\n   \n,Süd,1\n\n', {}),
        ("p.csv", "sep=|\rage|ward|y\r71.5|None|0|\r|Süd|1|\r", {}),
        ("p.csv", 'age,ward,y,note\n"71,5",None,0.0,"two\nlines"\n,Süd,1.0,\n', {}),
        ("p.csv", CLEAN + "(2 rows)\n", {"footer_rows": 1}),
        ("p.csv", CLEAN.encode() + b"\xa9 Klinikum\n", {"footer_rows": 1, "encoding": "utf-8"}),
        ("p.csv.xz", lzma.compress((CLEAN + " \n").encode("utf-16")), {"encoding": "utf-16"}),
        ("p.csv", CLEAN.encode("cp1252"), {"encoding": "windows-1252"}),
        ("p.csv", CLEAN.encode("gb18030"), {"encoding": "gb18030"}),
        ("p.csv", CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        ("p.csv", b"age,ward,y,note\n71.5,None,0," + b"caf\xe9" + "\n,Süd,1,\n".encode(), {"encoding": "utf-8"}),
        ("p.csv", CLEAN.encode("cp1252"), {}),
        ("p.txt", CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"), {}),
        ("p.txt", b"\xfe\xff" + CLEAN.encode("utf-16-be"), {}),
        ("p.csv", '"","age","ward","y"\n"1",71.5,"None",0\n"2",NA,"Süd",1\n', {}),
        ("p.csv", "age,ward,y\n71.5,None,0\n\\N,Süd,1\n", {}),
        ("p.csv", "age,ward,y\n---,----,-\n71.5,None,0\nNULL,Süd,1\n\n(2 rows affected)\n\nCompletion time: 1\n", {}),
        ("p.txt", " age  | ward | y \n------+------+---\n 71.5 | None | 0\n      | Süd  | 1\n(2 rows)\n\n", {}),
        ("p.txt", "+-----+\n| age | ward | y |\n+-----+\n| 71.5 | None | 0 |\n| NULL | Süd | 1 |\n+-----+\n", {}),
        ("p.csv", "age,ward\0,y\n71.5\0\0,None,0\n\0,Süd,1\x1a", {}),
        ("p.csv", CLEAN + "\x1a", {}),
        ("p.csv", "age,ward,y\n71.5,None,.00\n,Süd,1.000000e+00\n", {}),
        ("p.csv", "age;ward;y\n71,500;None;0,000\n;Süd;1,000\n", {"decimal": "comma"}),
        ("p.csv", "age,ward,y\n-,,-\n71.5,None,0\n,Süd,1\n", {}),
        ("p.csv", "age,ward,y\n(years),,\n71.5,None,0\n,Süd,1\n", {}),
        ("p.csv", "n,age,ward,y\n1,71.5,None,0\n2,,Süd,1\nTotal,,,\n", {}),
        ("p.data", "\ufeff71.5,None,0\n,Süd,1\n", {"header": ["age", "ward", "y"]}),
        ("p.csv", CLEAN, {"header": ["age", "ward", "y"]}),
        ("p.csv.gz", gzip.compress(CLEAN.encode(), mtime=0), {}),
        ("p.csv.bz2", bz2.compress(CLEAN.encode()), {}),
        ("p.csv.xz", lzma.compress(CLEAN.encode()), {}),
    ],
    ids=lambda value: "",
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, name, content, mapping):
    patients = load(VARIABLES, {name: content}, **mapping)
    assert_array_equal(patients.values, VALUES)
    assert (patients.outcome.tolist(), patients.ids.tolist(), patients.rows_read) == ([0, 1], ["1", "2"], 2)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.csv", "71.5,None,0\n,Süd,1\n", "list its columns under `header`"),
        ("p.csv", CLEAN.encode("cp850"), "for want of `encoding`.*column 'ward'"),
        ("p.csv", CLEAN.encode() + b"1,None,0\n" * 500_000 + b"1,S\xfcd,0\n", "'ward', is not UTF-8 text.*`encoding`"),
        ("p.csv", CLEAN.encode("utf-16-le"), "is not .* text.*utf-16"),
        ("p.csv", "年龄,病区\n1,2\n".encode("gb18030"), "read as windows-1252, for want of `encoding`"),
        ("p.csv", "Title\n" + CLEAN + "\n71,5,None,0\n", "row 6: not the header's 3 cells"),
        ("p.csv", 'age,ward,y,note\n1,None,0,"open\n2,None,1,x\n', "row 2: an open quotation mark"),
        ("p.csv", "age,Age ,AGE,age,ward,y\n1,2,3,4,None,0\n", r"\(column 1\) and 'age' \(column 4\)"),
        ("p.csv", "", "p.csv is empty"),
        ("p.csv", "age,ward,y", "no rows of patients"),
        ("p.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cut short"),
        ("p.xlsx", CLEAN, "as a workbook"),
        ("p.csv", b"PK\3\4\0\0\0", "is no text"),
        ("p.parquet", CLEAN, "as Parquet"),
    ],
    ids=lambda value: "",
)
def test_a_file_that_cannot_be_read_names_the_cause(load, name, content, cause):
    with pytest.raises(DataError, match=cause):
        load(VARIABLES, {name: content})


@pytest.mark.parametrize("others", [0, 9])
def test_rows_keep_their_numbers_across_blocks_of_a_large_file(load, others):
    more = ",é" * others
    text = f"age,ward,y{more}\n" + f"71.5,Süd,0{more}\n" * 120_000 + f"\nold,Süd,0{more}\n"
    with pytest.raises(DataError, match=r"^p\.csv, column 'age', row 120003: 'old'"):
        load(VARIABLES, text)


def test_a_misspelt_file_gets_the_close_name(load):
    with pytest.raises(DataError, match=r"Did you mean 'patients\.csv'"):
        load(VARIABLES, {"patients.csv": CLEAN}, file="patient.csv")


def test_a_row_with_only_other_columns_filled_is_still_a_patient(load):
    patients = load({"age": "number"}, "age,note\n1,\n,seen\n,\n3,\n", options={"for_prediction": True})
    assert_array_equal(patients.values[:, 0], [1, np.nan, 3])


@seeded
@given(
    st.lists(st.tuples(*[st.text("ab ,;\t\"'é7", min_size=1, max_size=5).filter(str.strip)] * 3), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "A title\n", "\n\n"]),
)
def test_any_cells_come_back_as_they_were_written(tmp_path, rows, separator, line_end, title):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows([("x", "y", "z"), *rows])
    (tmp_path / "p.csv").write_bytes((title + text.getvalue()).encode())
    findings = Findings()
    table = read_table(Source(file="p.csv"), tmp_path, "xyz", findings)
    assert list(zip(*(table.need(name, "").array.to_pylist() for name in "xyz"), strict=True)) == rows
    assert (table.rows[0], findings.problems) == (2 + title.count("\n"), [])


def test_a_workbook_keeps_typed_cells_counts_formula_errors_and_needs_a_sheet_if_two_fit(load, tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1.234, 0], ["36,5", True], ["#DIV/0!", 1], [datetime.date(2020, 1, 2), 1]):
        book.active.append(row)
    book.save(tmp_path / "p.xlsx")
    findings = Findings()
    read_table(Source(file="p.xlsx"), tmp_path, "x", findings)
    assert list(findings.notes.values()) == [1]
    with pytest.raises(DataError, match="row 5: '2020-01-02' is not a number"):
        load({"x": "number"}, {}, file="p.xlsx")
    patients = load({"x": "number"}, {}, file="p.xlsx", footer_rows=1, decimal="comma")
    assert_array_equal(patients.values[:, 0], [1.234, 36.5, np.nan])
    book.copy_worksheet(book.active)
    book.save(tmp_path / "p.xlsx")
    with pytest.raises(DataError, match="Name one as `sheet`"):
        load({"x": "number"}, {}, file="p.xlsx")


def test_a_query_cannot_change_or_create_a_sqlite_file(load, tmp_path):
    with closing(sqlite3.connect(tmp_path / "w #1.db")) as database:
        database.executescript("CREATE TABLE p (x, y); INSERT INTO p VALUES (1.234, 0), (NULL, 1), ('7', 1);")
    with pytest.raises(DataError, match="readonly"):
        load({"x": "number"}, {}, database="w #1.db", query="DROP TABLE p")
    with pytest.raises(DataError, match="There is no file"):
        load({"x": "number"}, {}, database="sqlite:///other.db", query="SELECT 1")
    patients = load({"x": "number"}, {}, database="w #1.db", query="SELECT * FROM p")
    assert_array_equal(patients.values[:, 0], [1.234, np.nan, 7])
