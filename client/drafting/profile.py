"""What each column of a table seems to hold."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from client.data.codes import FLAG_SPELLINGS
from client.data.dates import DateReader
from client.data.findings import Findings
from client.data.labels import respelt
from client.data.mapping import NO_VALUE, Source
from client.data.numbers import read_numbers
from client.data.sources import read_table
from client.data.table import EVERY_NAME, SPACE, RawColumn, RawTable, Unreadable, plain
from client.data.units import is_unit
from client.drafting import vocabulary
from common.errors import DataError
from common.values import Array

Kind = Literal["empty", "flag", "category", "number", "date", "text"]
COMMON = 10
"""The fewest patients whose spelling is no longer a few patients' own."""
_MOST_LEVELS, _MOST_CODES, _SAMPLE = 30, 6, 2000
_NUMBER = re.compile(r"([<>≤≥]=?)?\s*([-+]?[.,]?\d[\d.,']*(?:e[-+]?\d+)?)\s*([^\d\s.,:/-].*|/\D.*)?")
_DATE = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2\d{2,4}|\d{4}([-/.])\d\d?\3\d|\d\d?[- ]?[a-z]{3,9}[- ]?\d{2,4}"
    r"|\d{4}年.*|\d\d?:\d\d|(19|20)\d\d[01]\d[0-3]\d)([ t:].*)?"
)
_SENTINEL = re.compile(r"(-(1|9+|9+[78])|9{2,}|9+[78]|7{3,}|8{3,})([.,]0{1,2})?")
_UNIT_IN_A_NAME = re.compile(r"(.+?)\s*[(\[]\s*([^()\[\]]+?)\s*[)\]]|(.+?)(?:[\s_,]+in)?[\s_,]+(\S+)")


@dataclass(frozen=True)
class Profile:
    cells: RawColumn
    persons: Array | None = None
    """Each row's, where the table has ids."""

    @property
    def name(self) -> str:
        return self.cells.name

    @cached_property
    def _all(self) -> Counter[str]:
        """Patients by spelling."""
        texts, codes = self.cells.coded()
        if self.persons is not None and len(texts) <= _SAMPLE:
            codes = np.unique(self.persons.astype(np.int64) * len(texts) + codes) % len(texts)
        counts, blank = Counter[str](), {"", *map(plain, NO_VALUE)}
        for text, count in zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True):
            if len(text) > 5 or plain(text) not in blank:
                counts[text] += count
        return counts

    @cached_property
    def no_value_words(self) -> list[str]:
        return sorted(text for text in self._all if len(text) < 15 and plain(text) in vocabulary.NO_VALUE_WORDS)

    @cached_property
    def spellings(self) -> Counter[str]:
        return Counter({text: count for text, count in self._all.items() if text not in self.no_value_words})

    @cached_property
    def _sample(self) -> list[str]:
        return [plain(text) for text, _ in self.spellings.most_common(_SAMPLE)]

    def _share(self, holds: Callable[[str], object]) -> float:
        some = self.spellings.most_common(_SAMPLE)
        return sum(count for text, count in some if holds(plain(text))) / sum(count for _, count in some)

    @cached_property
    def levels(self) -> Counter[str]:
        """Under each one's commonest spelling. 2.0 is the code 2."""
        names, counts = dict[str, str](), Counter[str]()
        for text, count in self.spellings.most_common(_SAMPLE):
            name = re.sub(r"^(\d)[.,]0$", r"\1", text)
            counts[names.setdefault(plain(name), name)] += count
        return counts

    @cached_property
    def kind(self) -> Kind:
        if not self.spellings:
            return "empty"
        common = [plain(level) for level, count in self.levels.items() if count >= COMMON]
        if self._share(lambda text: re.sub(r"[.,]0$", "", text) in FLAG_SPELLINGS) == 1:
            return "flag"
        if self._share(_DATE.fullmatch) > 0.8:
            return "date"
        if self._share(lambda text: (found := _NUMBER.fullmatch(text)) and (not found[3] or is_unit(found[3]))) > 0.9:
            is_code = len(self.levels) <= _MOST_CODES and all(re.fullmatch(r"-?\d\d?", one) for one in self.levels)
            return "category" if is_code and len(common) > 1 and not self.unit else "number"
        is_short = all(len(level) <= 60 for level in common)
        return (
            "category"
            if 0 < len(common) <= _MOST_LEVELS and is_short and self._share(common.__contains__) > 0.7
            else "text"
        )

    @cached_property
    def is_unique(self) -> bool:
        """As an id would be: text, or whole numbers that run through or are long."""
        if len(self.spellings) < max(0.95 * self.spellings.total(), COMMON) or self.kind == "date":
            return False
        if self.kind != "number":
            return True
        whole = all(text.isdecimal() for text in self._sample)
        return whole and (min(map(len, self._sample)) > 5 or np.ptp(self.numbers) < 2 * len(self.spellings))

    @cached_property
    def _name_and_unit(self) -> tuple[str, str]:
        if found := _UNIT_IN_A_NAME.fullmatch(self.name):
            name, unit = found[1] or found[3], found[2] or found[4]
            # A last letter or word, as in `grade_g` or `pulse_min`, may be anything.
            is_plain = len(unit) > 1 and plain(unit) not in ("min", "in", "hr", "mo", "second", "day", "year", "week")
            if (is_unit(unit) and (found[1] or is_plain)) or (
                found[1] and "/" in unit and not re.search(r"\d\s*=|(?i:y/n|m/f|yes/no)", unit)
            ):
                return name, unit
        return self.name, ""

    @property
    def bare_name(self) -> str:
        return self._name_and_unit[0]

    @cached_property
    def unit(self) -> str:
        """As its name, a row of units or its cells state it. Never from the size of the values."""
        suffixes = {
            found[3] for text in self._sample if (found := _NUMBER.fullmatch(text)) and found[3] and is_unit(found[3])
        }
        own = self.cells.unit if is_unit(self.cells.unit) else ""
        return (self._name_and_unit[1] or own or (suffixes.pop() if len(suffixes) == 1 else ""))[:40]

    @cached_property
    def numbers(self) -> Array:
        """Those that can be read."""
        values = read_numbers(
            self.cells, Findings(), (*NO_VALUE, *self.no_value_words), censored="limit", unit=self.unit
        )
        return np.asarray(values[~np.isnan(values)])

    @cached_property
    def sentinels(self) -> list[str]:
        """Codes such as -1 and 999 that lie far from all the other values."""
        codes = {text: float(text.replace(",", ".")) for text in self.spellings if _SENTINEL.fullmatch(text)}
        if not codes or len(np.unique(others := self.numbers[~np.isin(self.numbers, [*codes.values()])])) < 2:
            return []
        low, high = others.min(), others.max()
        far = (text for text, code in codes.items() if code < 0 <= low or not 2 * low - high <= code <= 2 * high - low)
        # On a short scale from 0, a common -1 is its next step.
        is_step = low == 0 and high < 10 and np.mean(self.numbers == -1) > 0.05
        return sorted(text for text in far if not (is_step and codes[text] == -1))

    @property
    def has_bounds(self) -> bool:
        return any(text[0] in "<>≤≥" for text in self.spellings)

    @cached_property
    def date_problem(self) -> str | None:
        reader = DateReader(self.cells)
        for text, _ in self.spellings.most_common(_SAMPLE):
            try:
                reader.read(text)
            except Unreadable as fault:
                return str(fault)
        return None


def _has_figures(text: str) -> bool:
    return bool(_DATE.fullmatch(text) or ((found := _NUMBER.fullmatch(text)) and (not found[3] or is_unit(found[3]))))


def _words_over_figures(table: RawTable, row: Sequence[str]) -> list[bool]:
    """For each column of numbers or dates, whether this row has a word there, as a header would."""
    nothing = {"", *map(plain, NO_VALUE), *vocabulary.NO_VALUE_WORDS}
    over = []
    for at, column in table.columns.items():
        texts = [text for cell in column[1:200].to_pylist() if (text := plain(str(cell or ""))) not in nothing]
        if 2 * sum(map(_has_figures, texts)) > len(texts):
            over.append(plain(row[at]) not in nothing and not _has_figures(plain(row[at])))
    return over


def _is_a_patient(table: RawTable) -> bool:
    """Whether the row that was taken for the header is. Its cells must not become a study's names."""
    alike = sum(
        _has_figures(plain(table.header[at]))
        or RawColumn(table, "", column[:_SAMPLE], table.rows[:_SAMPLE]).among([table.header[at].strip()]).any()
        for at, column in table.columns.items()
    )
    words = _words_over_figures(table, table.header)
    return bool(alike > 0.25 * len(table.columns) or (words and alike > sum(words)))


def read_whole(source: Source, names: Collection[str] = EVERY_NAME) -> RawTable:
    """With no header, the columns are numbered. A title, or a row of groups, may be as wide as the header below it."""
    findings = Findings()
    table = read_table(source, Path(), names, findings)
    if len(table.rows) and not source.header and not source.dictionary and source.kind(Path()) in ("text", "workbook"):
        first = [table.columns[at][0].as_py() or "" if at in table.columns else "" for at in range(len(table.header))]
        if (
            names is EVERY_NAME
            and sum(words := _words_over_figures(table, first)) > 0.8 * len(words)
            and all(first[at] for at in table.columns)
        ):
            return read_whole(source, list(filter(None, first)))
        if _is_a_patient(table):
            header = tuple(f"column{number}" for number in range(1, len(table.header) + 1))
            return read_whole(source.model_copy(update={"header": header}))
    findings.raise_problems()
    if not len(table.rows):
        raise DataError(f"{source.file} has no rows of patients.")
    return table


def _seems_to_be_an_id(column: Profile, every: list[Profile]) -> bool:
    """Whatever it is called: its values repeat, and two other columns never change within one."""
    texts, own = column.cells.coded()
    if not COMMON <= len(texts) <= len(own) / 2 or vocabulary.names_a_site(column.name) or column.kind == "date":
        return False
    is_in_runs = np.count_nonzero(np.diff(own)) < len(texts)
    if column.kind == "number" and not (is_in_runs or all(len(text) > 3 and text.isdecimal() for text in texts)):
        return False
    first = np.unique(own, return_index=True)[1][own]
    others = (one.cells.coded()[1] for one in every if one is not column)
    return len(list(islice((codes for codes in others if codes.any() and (codes == codes[first]).all()), 2))) == 2


def _in_words(cells: RawColumn) -> RawColumn:
    labels = cells.labels
    is_whole = labels and all(text in labels for text in cells.coded()[0] if text)
    return respelt(cells, labels.get) if is_whole else replace(cells, labels={})


def profiles(table: RawTable) -> tuple[list[Profile], Profile | None]:
    """Of each column, and among them the likely one of the patients' ids."""
    names = dict.fromkeys(table.header[at].strip(SPACE) for at in table.columns)
    every = [Profile(_in_words(cells)) for name in names if (cells := table.find([name]))]
    fewest = min(COMMON, len(table.rows))
    named = [one for one in every if vocabulary.names_a_person(one.name) and len(one.spellings) >= fewest]
    named = named or [one for one in every if _seems_to_be_an_id(one, every)]
    if not (ids := max(named, key=lambda one: len(one.spellings), default=None)):
        return every, None
    texts, persons = ids.cells.coded()
    if "" in texts:  # Perhaps the id is on each patient's first row only.
        persons = persons[np.maximum.accumulate(np.where(np.array(texts)[persons] != "", np.arange(len(persons)), 0))]
    return [one if one is ids else Profile(one.cells, persons) for one in every], ids
