"""Small files that would unpack to huge ones, each read by the real command under a cap on memory."""

import bz2
import gzip
import resource
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import ROOT

ODS = """<office:document-content xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0"
 xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0"
 xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0">
<office:body><office:spreadsheet><table:table table:name="S"><table:table-row>{x}{y}</table:table-row>
<table:table-row table:number-rows-repeated="{rows}"><table:table-cell table:number-columns-repeated="{columns}"
 office:value-type="float" office:value="1"/></table:table-row></table:table></office:spreadsheet></office:body>
</office:document-content>"""


def far_cell(path, own_sheet=False):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, 0], [2, 1]):
        book.active.append(row)
    (book.create_sheet() if own_sheet else book.active)["XFD1048576"] = " " if not own_sheet else "x"
    book.save(path)


def ods(path, rows, columns):
    cells = {n: f'<table:table-cell office:value-type="string"><text:p>{n}</text:p></table:table-cell>' for n in "xy"}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", ODS.format(rows=rows, columns=columns, **cells))


def many_rows(path):
    block = pa.table({"x": pa.nulls(10_000_000, pa.int8()), "y": pa.nulls(10_000_000, pa.int8())})
    with pq.ParquetWriter(path, block.schema, compression="zstd") as writer:
        for _ in range(5):
            writer.write_table(block, row_group_size=len(block))


def one_long_text(path):
    coded = pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), 100_000), ["1" * 100_000])
    pq.write_table(pa.table({"x": coded, "y": pa.repeat(0, 100_000)}), path, compression="zstd", store_schema=False)


def repeated(compress, line):
    return lambda path: path.write_bytes(compress(b"x,y\n1,0\n2,1\n") + compress(line * (1 << 20)) * 500)


INPUTS = {
    "stray cell.xlsx": (far_cell, "ready: 2 patients"),
    "stray sheet.xlsx": (lambda path: far_cell(path, own_sheet=True), "ready: 2 patients"),
    "small.ods": (lambda path: ods(path, 2, 2), "ready: 2 patients"),
    "repeats.ods": (lambda path: ods(path, 1_000_000, 90), "limit"),
    "rows.parquet": (many_rows, "limit"),
    "text.parquet": (one_long_text, "limit"),
    "rows.csv.bz2": (repeated(bz2.compress, b"1,0\n"), "limit"),
    "empty lines.csv.gz": (repeated(gzip.compress, b"\n"), "limit"),
    "one cell.csv.bz2": (repeated(bz2.compress, b"1111"), "Error"),
    "spaces.csv.bz2": (repeated(bz2.compress, b" \n"), "Error"),
    "blank rows.csv": (lambda path: path.write_text("x,y\n1,0\n2,1\n" + ",\n" * 1_000_000), "ready: 2 patients"),
    "wide and empty.csv": (
        lambda path: path.write_text("x,y" + "," * 5000 + "\n1,0" + "," * 5000 + "\n" * 1_000_000),
        "limit",
    ),
}


@pytest.mark.parametrize("name", INPUTS)
def test_an_oversized_input_is_read_or_refused_in_two_gigabytes(tmp_path, name):
    write, said = INPUTS[name]
    (tmp_path / "h").mkdir()
    write(tmp_path / "h" / name)
    (tmp_path / "h" / "site.yaml").write_text(f"coordinator: 127.0.0.1:1\ndata: {name}\n")
    (tmp_path / "s.yaml").write_text("name: s\noutcome: {column: y, classes: [0, 1]}\nvariables: {x: {type: number}}\n")
    done = subprocess.run(
        [sys.executable, "-m", "client", "check", "--site", "h", "--network", tmp_path, "--study", tmp_path / "s.yaml"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2),
    )
    assert (
        said in done.stdout + done.stderr
        and "Traceback" not in done.stderr
        and done.returncode == ("ready" not in said)
    )
