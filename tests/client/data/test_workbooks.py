"""A workbook means what it shows."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

from client.data.sheets import shown
from common.errors import DataError


def save(folder, rows, formats=None, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell, form in (formats or {}).items():
        book.active[cell].number_format = form
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(folder / "p.xlsx")
    return folder / "p.xlsx"


def rewrite(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in members.values())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


@pytest.mark.parametrize(
    ("value", "form", "text"),
    [
        (0.575, "0%", "57.5%"),
        (0.07, "0.00%", "7%"),
        (55, '0"%"', 55),
        (7, "000", "007"),
        (34, "000.0", "034.0"),
        (12345678, r"000\-00\-0000", "012-34-5678"),
        (7, '"P"0000', "P0007"),
        (7.25, "000", 7.25),
        (1234, "00", 1234),
        (7, "0.00", 7),
        (7, "#,##0", 7),
    ],
)
def test_a_number_is_shown_by_its_format_without_losing_a_digit(value, form, text):
    assert shown(value, form) == text


@pytest.mark.parametrize(
    ("unit", "column", "values"),
    [("%", {}, [55, 65]), ("%", {"unit": "fraction"}, [55, 6500]), ("fraction", {}, [0.55, 65])],
)
def test_percentages_and_padded_ids_are_read_as_shown(load, tmp_path, unit, column, values):
    save(tmp_path, [["id", "x", "y"], [7, 0.55, 0], [12, 65, 1]], {"A2": "000", "A3": "000", "B2": "0%"})
    patients = load({"x": {"type": "number", "unit": unit}}, {}, {"id": "id"}, file="p.xlsx", columns={"x": column})
    assert (patients.ids.tolist(), patients.values[:, 0].tolist()) == (["007", "012"], values)
    with pytest.raises(DataError, match="'55%' is a percentage"):
        load({"x": "number"}, {}, file="p.xlsx")


@pytest.mark.parametrize("formats", [{}, {"F9": "0%"}], ids=["calamine", "openpyxl"])
def test_both_readers_give_the_same_cells_merged_ones_included(load, tmp_path, formats):
    rows = [
        ["Ward 3"],
        ["a", "labs", None, "y", "d"],
        [None, "x", "z"],
        [datetime.datetime(2020, 1, 1, 6), 1.5, True, 1, datetime.date(2020, 1, 3)],
        [None, "#N/A", False, None, datetime.datetime(2020, 1, 2, 6)],
        [],
        [datetime.datetime(2020, 1, 1, 6), 1, None, 0],
        ["Total", 2.5],
    ]
    save(tmp_path, rows, formats, ["A1:E1", "A2:A3", "B2:C2", "D2:D3", "E2:E3", "A4:A5", "D4:D5", "B7:C7"])
    variables, columns = {"x": "number", "z": "flag", "d": "number"}, {"d": {"since_admission": "hours"}}
    patients = load(variables, {}, file="p.xlsx", admitted="a", columns=columns)
    assert_array_equal(patients.values, [[1.5, 1, 42], [np.nan, 0, 24], [1, 1, np.nan]])
    assert patients.outcome.tolist() == [1, 1, 0]


def test_a_formula_needs_its_stored_value_only_where_it_is_read(load, tmp_path):
    path = save(tmp_path, [["x", "z", "y"], ["=1+1", 3, 0]])
    assert load({"z": "number"}, {}, file="p.xlsx").values.tolist() == [[3]]
    for old, new in ((b"<f>", b"<f>"), (b"</f><v />", b"</f><v>0</v>")):
        rewrite(path, old, new)
        with pytest.raises(DataError, match="column 'x', row 2: formulas with no stored value"):
            load({"x": "number"}, {}, file="p.xlsx")
    rewrite(path, b'<v>0</v></c><c r="B2', b'<v>2</v></c><c r="B2')
    assert load({"x": "number"}, {}, file="p.xlsx").values.tolist() == [[2]]


def test_formatted_numbers_survive_decimal_commas_and_keep_their_codes_for_missing(load, tmp_path):
    save(tmp_path, [["x", "y"], [12.125, 0], [0.12345, 0], [-1, 1]], {"A2": "00.000", "A3": "0%", "A4": "0%"})
    patients = load({"x": {"type": "number", "unit": "%"}}, {}, file="p.xlsx", decimal="comma", missing=[-1])
    assert_array_equal(patients.values[:, 0], [12.125, 12.345, np.nan])
