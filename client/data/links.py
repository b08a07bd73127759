"""Ids: which rows of which table belong to which stay."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from client.data.findings import Findings
from client.data.mapping import NO_VALUE
from client.data.table import Indices, Mask, RawColumn, RawTable, plain, trimmed
from client.data.times import Instants
from common.errors import DataError
from common.values import FloatArray

_UUID = r"^[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}$"


def _rounded(cells: RawColumn, example: object, what: str) -> DataError:
    return DataError(
        f"{cells.table.label}, column {cells.name!r}: the {what} {example} was stored as a rounded number, so its last "
        "digits may be lost. Export the column as text."
    )


def _exact_texts(cells: RawColumn, values: pa.Array, what: str) -> pa.Array:
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False)
        if (inexact := ~(np.abs(numbers) < 2.0 ** (np.finfo(numbers.dtype).nmant + 1))).any():
            raise _rounded(cells, numbers[inexact][0], what)
        values = pa.array(numbers.astype(np.int64)) if not (numbers % 1).any() else values
    return values.cast(pa.large_string())


def _all_match(texts: pa.Array, pattern: str) -> bool:
    return all(pc.all(pc.match_substring_regex(some, pattern)).as_py() for some in (texts[:20].drop_null(), texts))


def _without_decoration(ids: pa.Array, cells: RawColumn) -> pa.Array:
    """A program may write every whole number as `7.0`, every UUID in capitals, and no id as `NA`."""
    if not pa.types.is_string(cells.array.type):
        return ids
    if len(signed := ids.filter(pc.match_substring(ids, "+"))):
        exponents = signed.filter(pc.match_substring_regex(signed, r"^\d([.,]\d+)?[Ee]\+\d+$"))
        for text in exponents.to_pylist():
            if not re.fullmatch(r"\d(\.\d)?e\+0\d", text):  # R writes 100000 as 1e+05, and only where that is exact.
                raise _rounded(cells, text, "id")
            ids = pc.if_else(pc.equal(ids, text), pa.scalar(str(round(float(text))), ids.type), ids)
    if (absent := pc.is_in(ids, pa.array(NO_VALUE, ids.type))).true_count:
        ids = pc.if_else(absent, None, ids)
    if _all_match(ids, r"^\d+[.,](0{1,2}|0{4,})$") or _all_match(ids, r"^\d+\.000$"):
        return pc.replace_substring_regex(ids, r"[.,]0+$", "")
    return pc.ascii_lower(ids) if _all_match(ids, _UUID) else ids


def _one_spelling_each(names: pa.Array) -> pa.Array:
    first: dict[str, str] = {}
    return pa.array([name and first.setdefault(plain(name), name) for name in names.to_pylist()], names.type)


def _alike(ids: pa.Array) -> pa.Array:
    bare = pc.replace_substring_regex(ids, r"""\.0{1,2}$|[,'"= ]""", "")
    return pc.utf8_ltrim(pc.utf8_lower(bare), "0")


def _require_no_near_miss(cells: RawColumn, own: pa.Array, theirs: pa.Array) -> None:
    """Ids that match nothing on either side, but would without their zeros, quotes or case, were spelt in two ways."""
    strays, alone = (some.filter(pc.invert(pc.is_in(some, other))) for some, other in ((own, theirs), (theirs, own)))
    places = pc.index_in(_alike(strays), _alike(alone))
    if places.null_count < len(places):
        stray, match = strays.filter(places.is_valid())[0].as_py(), alone[places.drop_null()[0].as_py()].as_py()
        raise DataError(
            f"{cells.table.label}, column {cells.name!r}: this table has the id {stray!r} where the patient table has "
            f"{match!r}, and {len(places) - places.null_count:,} in all differ so. Export the ids alike, as text."
        )


@dataclass(frozen=True)
class Ids:
    """Ids are text, so 007 and 7 are two people."""

    distinct: pa.Array
    codes: Indices  # [n] an index into distinct

    @classmethod
    def read(cls, cells: RawColumn, fill_down: bool, findings: Findings, what: str = "id") -> Ids:
        """Hospitals' names are the same whatever their case. Ids are not."""
        encoded = pc.dictionary_encode(cells.array).combine_chunks()
        written = _exact_texts(cells, encoded.dictionary, what)
        tidy = trimmed(written) if pa.types.is_string(cells.array.type) else written
        tidy = _one_spelling_each(tidy) if what == "hospital" else _without_decoration(tidy, cells)
        if cells.table.encoding_in_doubt and not pc.all(pc.string_is_ascii(tidy)).as_py():
            example = tidy.filter(pc.invert(pc.string_is_ascii(tidy)))[0].as_py()
            findings.doubts.append(
                f"{cells.table.label}, column {cells.name!r}: check that {example!r} is spelt right."
            )
        if tidy.equals(written):
            distinct, codes = written, encoded.indices
        else:
            merged = tidy.dictionary_encode()
            distinct, codes = merged.dictionary, merged.indices.take(encoded.indices)
        codes = pc.fill_null_forward(codes) if fill_down else codes
        if codes.null_count:
            fix = " If it stands only on a patient's first row, set `id_on_first_row: true`."
            blank = np.flatnonzero(codes.is_null().to_numpy(zero_copy_only=False))
            fault = f"where every row needs its {what}.{fix if what == 'id' and not fill_down else ''}"
            findings.problems.append(cells.describe(blank, fault))
            distinct, codes = (
                pa.concat_arrays([distinct, pa.array([""], distinct.type)]),
                codes.fill_null(len(distinct)),
            )
        return cls(distinct, codes.to_numpy())

    @classmethod
    def counting(cls, first: int, count: int) -> Ids:
        return cls(pa.array(np.arange(first, first + count)).cast(pa.large_string()), np.arange(count))

    def take(self, index: Indices | Mask) -> Ids:
        return Ids(self.distinct, self.codes[index])

    def groups(self) -> dict[str, Indices]:
        """Each id's rows."""
        ends = np.cumsum(np.bincount(self.codes, minlength=len(self.distinct)))
        return dict(zip(self.distinct.to_pylist(), np.split(np.argsort(self.codes, kind="stable"), ends), strict=False))

    def texts(self) -> NDArray[np.object_]:
        return np.asarray(self.distinct.to_numpy(zero_copy_only=False)[self.codes])

    def keys(self) -> NDArray[np.uint64]:
        """FNV-1a of each id's UTF-8 bytes, then the SplitMix64 finaliser, so that every bit is well mixed."""
        _, offset_buffer, content = self.distinct.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64)[self.distinct.offset :][: len(self.distinct) + 1]
        octets, lengths = np.frombuffer(content or b"", np.uint8), np.diff(offsets)
        keys, active = np.full(len(lengths), 0xCBF29CE484222325, np.uint64), np.arange(len(lengths))
        for position in range(lengths.max(initial=0)):
            active = active[lengths[active] > position]
            keys[active] = (keys[active] ^ octets[offsets[active] + position]) * np.uint64(0x100000001B3)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
        return keys[self.codes]


def paired(of_rows: Indices, of_stays: Indices, people: int) -> tuple[Indices, Indices]:
    """Each row with each stay of its person, given whose the rows and the stays are."""
    sizes, by_person = np.bincount(of_stays, minlength=people), np.argsort(of_stays, kind="stable")
    copies, ends = sizes[of_rows], np.cumsum(sizes)[of_rows]
    if sizes.max(initial=0) == 1:
        return (rows := np.flatnonzero(copies)), by_person[ends[rows] - 1]
    places = np.arange(copies.sum()) + np.repeat(ends - np.cumsum(copies), copies)
    return np.repeat(np.arange(len(of_rows)), copies), by_person[places]


@dataclass(frozen=True)
class Link:
    """Pairs of a table's row and a stay. A person's row is paired with each of that person's stays."""

    table: RawTable
    rows: Indices
    stays: Indices
    count: int  # of stays
    one_to_one: bool = False

    @classmethod
    def by_id(cls, cells: RawColumn, stay_ids: Ids, findings: Findings) -> Link:
        """Join the table of these cells to the stays, which have these ids."""
        table = cells.table
        own = Ids.read(cells, table.source.id_on_first_row, findings)
        codes = pc.index_in(own.distinct, stay_ids.distinct).fill_null(-1).to_numpy()[own.codes]
        rows = np.flatnonzero(codes >= 0)
        if len(codes) and len(stay_ids.codes) and not len(rows):
            raise DataError(
                f"{table.label}, column {cells.name!r}: no id matches the patient table's. This one has "
                f"{own.distinct[0].as_py()!r}, and that one {stay_ids.distinct[0].as_py()!r}. Check `id` and `per`."
            )
        if len(rows) < len(codes):
            _require_no_near_miss(cells, own.distinct, stay_ids.distinct)
        findings.note(f"{table.label}: rows left out, whose id is not in the patient table", len(codes) - len(rows))
        pairs, stays = paired(codes[rows], stay_ids.codes, len(stay_ids.distinct))
        return cls(table, rows[pairs], stays, len(stay_ids.codes))

    def only(self, rows: Mask) -> Link:
        """These rows of its table."""
        kept = rows[self.rows]
        return Link(self.table, self.rows[kept], self.stays[kept], self.count)

    @property
    def matched(self) -> Mask:
        """The stays that have a row here."""
        return np.bincount(self.stays, minlength=self.count) > 0

    def moments_per_stay(self, cells: RawColumn, moments: Instants, findings: Findings) -> Instants:
        self.per_stay(cells, moments.local, findings)
        return moments.map(
            lambda values: self.per_stay(cells, np.where(np.isnan(moments.local), np.nan, values), Findings())
        )

    def per_stay(self, cells: RawColumn, values: FloatArray, findings: Findings) -> FloatArray:
        """From a value for each row to one for each stay. A stay's rows may be blank, but may not disagree."""
        if self.one_to_one:
            return values
        known = ~np.isnan(values[self.rows])
        rows, stays = self.rows[known], self.stays[known]
        result = np.full(self.count, np.nan)
        found, first = np.unique(stays, return_index=True)
        result[found] = values[rows[first]]
        if len(differing := np.unique(rows[result[stays] != values[rows]])):
            fault = "differs from an earlier row with the same id. Keep one value for each, or name the `stay` column."
            findings.problems.append(cells.describe(differing, fault))
        return result
