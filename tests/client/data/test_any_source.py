"""One cohort through CSV, Excel, Parquet and SQL gives the same patients, or a refusal."""

import csv
import datetime as dt
import random
import sqlite3
import uuid
from collections import Counter
from contextlib import closing
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import sqlalchemy
from numpy.testing import assert_allclose, assert_array_equal

from common.errors import DataError

COUNT = 40
IDS = {
    "small": lambda chance, n: n + 1,
    "eleven digits": lambda chance, n: 12345678901 + n,
    "eighteen digits": lambda chance, n: 123456789012345600 + n,
    "decimal": lambda chance, n: Decimal(f"{123456789012345600 + n}.00"),
    "small decimal": lambda chance, n: Decimal(f"{10 * n}.00"),
    "float": lambda chance, n: float(12345678901 + n),
    "padded": lambda chance, n: f"{n:0{chance.choice([3, 6])}}",
    "uuid": lambda chance, n: uuid.UUID(int=chance.getrandbits(128)),
    "binary": lambda chance, n: b"\xff" + chance.randbytes(7),
}
DATES = {
    "typed": None,
    "%Y-%m-%d": None,
    "%d.%m.%Y": None,
    "%d-%b-%y": None,
    "%d/%m/%y": "day_first",
    "%m/%d/%Y": "month_first",
    "%d%m%y": "%d%m%y",
    "%d/%m/%Y": None,
}
UNITS = {"mg/L": 1, "mg/dL": 10, "ug/mL": 1, "g/L": 1000}
VARIABLES = {
    "age": {"type": "number", "unit": "years", "range": [18, 110]},
    "crp": {"type": "series", "unit": "mg/L"},
    "mark": "number",
}
STUDY = {
    "id": "id",
    "outcome": {"classes": ["alive", "dead"], "when": {"dead": "days is not missing and days <= 30"}},
    "auxiliary": {"days": {"type": "number", "unit": "days", "range": [0, 3650]}},
    "time_series": {"windows": {"all": [0, 48]}, "summaries": ["first"]},
}


def in_text(cell):
    return cell.hex() if isinstance(cell, bytes) else str(int(cell)) if isinstance(cell, Decimal) else cell


def to_csv(path, table, _):
    with path.with_suffix(".csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [list(table), *([in_text(cell) for cell in row] for row in zip(*table.values(), strict=True))]
        )
    return {"file": f"{path.name}.csv"}


def to_workbook(path, table, _):
    book = openpyxl.Workbook()
    for row in (list(table), *zip(*table.values(), strict=True)):
        book.active.append([str(in_text(cell)) if isinstance(cell, bytes | uuid.UUID) else cell for cell in row])
    book.save(path.with_suffix(".xlsx"))
    return {"file": f"{path.name}.xlsx"}


def to_parquet(path, table, _):
    pq.write_table(pa.table(table), path.with_suffix(".parquet"), use_deprecated_int96_timestamps=True)
    return {"file": f"{path.name}.parquet"}


def to_sqlite(path, table, _):
    def stored(cell):
        return str(in_text(cell)) if isinstance(cell, dt.date | uuid.UUID | Decimal) else cell

    path.with_suffix(".db").unlink(missing_ok=True)
    with closing(sqlite3.connect(path.with_suffix(".db"))) as database, database:
        database.execute(f"CREATE TABLE t ({', '.join(table)})")
        rows = ([stored(cell) for cell in row] for row in zip(*table.values(), strict=True))
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(table))})", rows)
    return {"database": f"{path.name}.db", "query": "SELECT * FROM t"}


def to_postgres(path, table, url):
    types = {int: "bigint", float: "float8", Decimal: "numeric(22,2)", str: "text", uuid.UUID: "uuid", bytes: "bytea"}
    types |= {dt.date: "date", dt.datetime: "timestamp"}
    kinds = [f"{name} {types[type(next(filter(None, cells)))]}" for name, cells in table.items()]
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {path.name}; CREATE TABLE {path.name} ({', '.join(kinds)})")
        rows = list(zip(*table.values(), strict=True))
        connection.exec_driver_sql(f"INSERT INTO {path.name} VALUES ({', '.join(['%s'] * len(table))})", rows)
    return {"database": url, "query": f"SELECT * FROM {path.name}"}


WRITERS = [to_csv, to_workbook, to_parquet, to_sqlite, to_postgres]


def trial(load, folder, url, chance, id_kind, writers):
    """Each table goes through its own writer, with its rows in its own order."""
    ids, spelling = [IDS[id_kind](chance, n) for n in range(COUNT)], chance.choice(list(DATES))
    admitted = [dt.datetime(2021, 3, 1, 10) + dt.timedelta(days=chance.randrange(200)) for _ in ids]
    ages, lived = [chance.randrange(19, 99) for _ in ids], [chance.choice([None, 0, 30, 31, 5]) for _ in ids]
    born = [day.date().replace(year=day.year - age) - dt.timedelta(3) for day, age in zip(admitted, ages, strict=True)]
    placeholder = chance.choice([None, dt.date(1900, 1, 1), dt.date(9999, 12, 31)]) if "%y" not in spelling else None
    died = [placeholder if n is None else day.date() + dt.timedelta(n) for day, n in zip(admitted, lived, strict=True)]
    crp, units = [chance.randrange(1, 400) * 1.0 for _ in ids], [chance.choice(list(UNITS)) for _ in ids]

    def spelt(days):
        return [day and (day if spelling == "typed" else day.strftime(spelling)) for day in days]

    def shuffled(table):
        order = chance.sample(range(COUNT), COUNT)
        return {name: [cells[at] for at in order] for name, cells in table.items()}

    values = [value / UNITS[unit] for value, unit in zip(crp, units, strict=True)]
    tables = {
        "patients": {
            "id": ids,
            "admitted": admitted,
            "born": spelt(born),
            "died": spelt(died),
            "row": range(1, COUNT + 1),
        },
        "marks": shuffled({"id": ids, "mark": range(1, COUNT + 1)}),
        "labs": shuffled({"id": ids, "at": [1] * COUNT, "test": ["crp"] * COUNT, "v": values, "u": units}),
    }
    tables["patients"]["row"] = list(tables["patients"]["row"])
    own, joined, labs = (
        write(folder / name, table, url) for write, (name, table) in zip(writers, tables.items(), strict=True)
    )
    patients = load(
        VARIABLES,
        {},
        STUDY,
        **own,
        admitted="admitted",
        dates=DATES[spelling],
        columns={
            "age": {"name": "born", "before_admission": "years"},
            "days": {"name": "died", "since_admission": "days"},
        },
        joins=[joined | {"unmatched": "keep"}],
        measurements=[labs | {"time": "at", "times": "hours", "name": "test", "value": "v", "unit": "u"}],
    )
    assert_allclose(patients.values, np.column_stack([ages, crp, range(1, COUNT + 1)]))
    assert_array_equal(patients.outcome, [n is not None and n <= 30 for n in lived])
    assert len(set(patients.keys)) == COUNT
    return patients.ids.tolist()


@pytest.mark.parametrize("id_kind", IDS)
def test_any_mix_of_sources_gives_the_same_patients_or_a_refusal(load, tmp_path, postgres, id_kind):
    refusals = Counter()
    for seed in range(15):
        chance = random.Random(f"{id_kind} {seed}")
        writers = chance.choices(WRITERS, k=3)
        try:
            trial(load, tmp_path, postgres, chance, id_kind, writers)
        except DataError as error:
            refusals[to_workbook in writers, "rounded number" in str(error)] += 1
    # Only a spreadsheet loses digits, and only of the longest numbers.
    assert set(refusals) == ({(True, True)} if id_kind in ("eighteen digits", "decimal") else set())


@pytest.mark.parametrize("id_kind", IDS)
def test_postgres_gives_the_ids_that_a_csv_file_gives(load, tmp_path, postgres, id_kind):
    found = [
        trial(load, tmp_path, postgres, random.Random(0), id_kind, [first, to_postgres, to_csv])
        for first in (to_postgres, to_csv)
    ]
    assert found[0] == found[1]


def test_a_type_that_is_not_known_never_becomes_text(load, tmp_path, postgres):
    with pytest.raises(DataError, match="column 'id': values of type list cannot be read"):
        load({"x": "number"}, {}, {"id": "id"}, database=postgres, query="SELECT ARRAY[1] AS id, 1 AS x, 0 AS y")
    pq.write_table(pa.table({"x": [[1]], "y": [0]}), tmp_path / "p.parquet")
    with pytest.raises(DataError, match="column 'x': values of type list"):
        load({"x": "number"}, {}, file="p.parquet")


def test_a_query_is_streamed_so_the_limit_bites_before_its_end(load, postgres, monkeypatch):
    monkeypatch.setattr("client.data.limits.MAX_ROWS", 30_000)
    failing_late = "SELECT 1 / (100000 - n) AS x, 0 AS y FROM generate_series(1, 200000) AS n"
    with pytest.raises(DataError, match="more than the limit"):
        load({"x": "number"}, {}, database=postgres, query=failing_late)


def test_a_folder_of_parts_is_one_table_and_its_folders_name_a_column(load, tmp_path):
    table = pa.table({"x": [1.5, 2.0, None, 4.0], "y": [0, 1, 1, 0], "ward": ["a b", "a b", "c", None]})
    pyarrow.dataset.write_dataset(
        table, tmp_path / "out", format="parquet", partitioning=["ward"], partitioning_flavor="hive"
    )
    (tmp_path / "out" / "_SUCCESS").touch()
    variables = {"x": "number", "ward": {"type": "category", "levels": ["a b", "c"]}}
    assert_array_equal(load(variables, {}, file="out").values, [[4, np.nan], [1.5, 0], [2, 0], [np.nan, 1]])
    (tmp_path / "out" / "_delta_log").mkdir()
    with pytest.raises(DataError, match="replaced rows"):
        load(variables, {}, file="out")


@pytest.mark.parametrize(("kind", "largest"), [(pa.float32(), 2**24), (pa.float64(), 2**53)])
def test_ids_stored_as_floats_are_refused_once_they_could_merge(load, tmp_path, kind, largest):
    def ids(*values):
        pq.write_table(pa.table({"id": pa.array(values, kind), "x": [1, 2], "y": [0, 1]}), tmp_path / "p.parquet")
        return load({"x": "number"}, {}, {"id": "id"}, file="p.parquet").ids.tolist()

    assert ids(1.0, largest - 1.0) == ["1", str(largest - 1)]
    with pytest.raises(DataError, match="rounded number"):
        ids(1.0, largest + 2.0)


def test_a_wal_file_in_a_read_only_folder_is_read_or_explained(load, tmp_path, monkeypatch):
    monkeypatch.setattr("os.access", lambda *_: False)
    with closing(sqlite3.connect(tmp_path / "w.db")) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE p (x, y); INSERT INTO p VALUES (7, 0);")
    assert load({"x": "number"}, {}, database="w.db", query="SELECT * FROM p").values.tolist() == [[7]]
    assert [path.name for path in tmp_path.iterdir()] == ["w.db"]
    (tmp_path / "w.db-wal").write_bytes(b"changes")
    with pytest.raises(DataError, match=r"WAL mode.*read-only"):
        load({"x": "number"}, {}, database="w.db", query="SELECT * FROM p")
