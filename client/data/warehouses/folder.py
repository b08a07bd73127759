"""OMOP's tables as files of CSV or Parquet, filtered as they stream past."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from client.data.delimited import SEPARATORS
from client.data.limits import require_cells
from client.data.mapping import NO_VALUE, PARQUET
from client.data.parquet import require_plain_parquet
from client.data.streams import DAMAGED, TextFile, text_files
from client.data.table import Mask
from client.data.warehouses.stores import Selection, Store
from common.errors import DataError

_SUFFIX = r"(\.(parquet|pq)|(\.(csv|tsv|txt))(\.(gz|bz2|xz|zst|zip))?)"
_BLOCK_BYTES = 1 << 22


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (*DAMAGED, pa.ArrowInvalid, csv.Error) as error:
        raise DataError(
            f"Cannot read {path}: {str(error)[:300]}. Is it cut short, or not what its name says?"
        ) from None


def _text_file(path: Path) -> TextFile:
    if len(files := text_files(path, path.name, None)) > 1:
        raise DataError(f"{path} holds several files. Unpack it.")
    return files[0]


def _layout(path: Path) -> tuple[list[str], str]:
    """The names as they are written, and the separator."""
    with _reading(path):
        if path.suffix.lower() in PARQUET:
            return pyarrow.parquet.read_schema(path).names, ""
        with _text_file(path).opened() as stream:
            line = [*stream.read(1 << 16).decode("utf-8-sig", "replace").splitlines(), ""][0]
        if "\0" in line:
            raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        separator = max(SEPARATORS, key=line.count)
        return next(csv.reader([line], delimiter=separator)), separator


def _blocks(path: Path, columns: list[str]) -> Iterator[Callable[[], pa.Table]]:
    written, separator = _layout(path)
    names = [name.strip().lower() for name in written]
    if lacking := set(columns) - set(names):
        raise DataError(f"{path} has no column {min(lacking)}.")
    if not separator:
        metadata, own = pyarrow.parquet.read_metadata(path), [written[names.index(name)] for name in columns]
        require_cells(path.name, metadata.num_rows, 1, path.stat().st_size)

        def group(number: int) -> pa.Table:
            with pyarrow.parquet.ParquetFile(path, metadata=metadata, coerce_int96_timestamp_unit="us") as file:
                return file.read_row_group(number, own, use_threads=metadata.num_row_groups == 1).rename_columns(
                    columns
                )

        yield from (partial(group, number) for number in range(metadata.num_row_groups))
        return
    # Athena's vocabulary has tabs, and quotation marks that mean nothing.
    quote = '"' if separator != "\t" or not path.name.lower().startswith("concept") else False
    options = (
        pyarrow.csv.ReadOptions(block_size=_BLOCK_BYTES, skip_rows=1, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=separator, quote_char=quote, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            include_columns=columns,
            column_types={name: pa.float64() if name.endswith("concept_id") else pa.string() for name in columns},
            null_values=["", *NO_VALUE],
            strings_can_be_null=True,
        ),
    )
    try:
        with _text_file(path).limited(len(names)) as stream:
            yield from (partial(pa.table, batch) for batch in pyarrow.csv.open_csv(stream, *options))
    except pa.ArrowInvalid as error:
        if "Empty CSV file" not in str(error):  # which it calls one with only a header
            raise


class _Among:
    """Whether cells are among some values. Whole numbers first pass a table of their low bits, which is far quicker."""

    def __init__(self, values: Collection[Any]) -> None:
        self._values, self._low_bits = pa.array(values), np.zeros(1 << 16, bool)
        if pa.types.is_integer(self._values.type):
            self._low_bits[self._values.to_numpy().astype(np.uint16)] = True

    def __call__(self, cells: pa.ChunkedArray) -> Mask:
        if not pa.types.is_integer(cells.type):
            return np.asarray(pc.is_in(cells, self._values))
        found = self._low_bits.take((cells.fill_null(0) if cells.null_count else cells).to_numpy().astype(np.uint16))
        places = np.flatnonzero(found)
        found[places] = pc.is_in(cells.take(places).cast(pa.int64()), self._values).to_numpy()
        return np.asarray(found)


class Folder(Store):
    def __init__(self, path: Path, label: str) -> None:
        if not path.is_dir():
            raise DataError(f"There is no folder {path}.")
        self._path, self.label, self._parts, self._has_rows = path, label, cache(self._find), cache(self._look)

    def _find(self, table: str) -> list[Path]:
        """A file, numbered files, or a folder of parts."""
        pattern = re.compile(rf"{re.escape(table)}(([_.-]?(part)?[_.-]?\d+)*){_SUFFIX}?", re.IGNORECASE)
        named = [(found[1], path) for path in sorted(self._path.iterdir()) if (found := pattern.fullmatch(path.name))]
        if len({number for number, _ in named}) < len(named):
            raise DataError(f"{self.label} has {table} twice: {', '.join(path.name for _, path in named)}. Keep one.")
        others = (
            path
            for path in self._path.iterdir()
            if re.fullmatch(rf"{re.escape(table)}[_ -].*{_SUFFIX}", path.name, re.IGNORECASE)
        )
        for path in others if named and named[0][1].is_file() else ():
            if not pattern.fullmatch(path.name) and _layout(path) == _layout(named[0][1]):
                raise DataError(f"{path} looks like more of {table}. Number it, as in {table}_2, or move it away.")
        parts = []
        for _, path in named:
            require_plain_parquet(path, path.name)
            inside = (
                one for one in path.rglob("*") if not any(name[0] in "_." for name in one.relative_to(path).parts)
            )
            parts += sorted(one for one in inside if one.is_file()) if path.is_dir() else [path]
        return parts

    def header(self, table: str) -> Sequence[str] | None:
        return [name.strip().lower() for name in _layout(parts[0])[0]] if (parts := self._parts(table)) else None

    def has(self, table: str) -> bool:
        return self._has_rows(table)

    def _look(self, table: str) -> bool:
        for path in self._parts(table):
            with _reading(path):
                if any(
                    len(block()) for block in _blocks(path, [name.strip().lower() for name in _layout(path)[0][:1]])
                ):
                    return True
        return False

    def _each[T](self, table: str, columns: list[str], work: Callable[[pa.Table], T]) -> Iterator[T]:
        """On every core, with a few blocks in memory at a time."""
        with ThreadPoolExecutor(cores := min(pa.cpu_count(), 8)) as threads:
            for path in self._parts(table):
                with _reading(path):
                    waiting = deque[Future[T]]()
                    for block in _blocks(path, columns):
                        waiting.append(threads.submit(lambda read: work(read()), block))
                        if len(waiting) > 2 * cores:
                            yield waiting.popleft().result()
                    yield from (future.result() for future in waiting)

    def _select(
        self,
        table: str,
        columns: list[str],
        any_of: Mapping[str, Collection[Any]] | None,
        persons: pa.Array | None,
        unmapped: str | None,
    ) -> Selection:
        wanted = {name: _Among(values) for name, values in (any_of or {}).items() if values}
        if any_of is not None and not wanted:
            return Selection(pa.table(dict.fromkeys(columns, pa.nulls(0))), 0)

        def kept(block: pa.Table) -> Selection:
            keys = {name: block[name] for name in {*wanted, *filter(None, [unmapped])}}
            keys |= {
                name: self.typed(table, name, one) for name, one in keys.items() if not pa.types.is_integer(one.type)
            }
            zeros = 0
            if unmapped:
                mapped = keys[unmapped].drop_null()
                zeros = len(block) - int(np.count_nonzero(mapped.to_numpy()))
            if wanted:
                block = block.take(
                    np.flatnonzero(reduce(np.logical_or, (among(keys[name]) for name, among in wanted.items())))
                )
            return Selection(pa.table({name: self.typed(table, name, block[name]) for name in columns}), zeros)

        found = list(self._each(table, list(dict.fromkeys([*columns, *wanted, *filter(None, [unmapped])])), kept))
        if not found:
            return Selection(pa.table(dict.fromkeys(columns, pa.nulls(0))), 0)
        parts = [one.rows for one in found]
        if len({part.schema for part in parts}) > 1:  # A writer gives a part with no value a type of its own.
            parts = [pa.table({name: part[name].cast(pa.string()) for name in columns}) for part in parts]
        return Selection(pa.concat_tables(parts), sum(one.unmapped for one in found))

    def tally(self, table: str, column: str) -> Counter[Any]:
        counts = Counter[Any]()
        for found in self._each(
            table, [column], lambda block: pc.value_counts(self.typed(table, column, block[column]))
        ):
            counts.update(dict(zip(found.field(0).to_pylist(), found.field(1).to_pylist(), strict=True)))
        return counts
