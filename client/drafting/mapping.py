"""A first `data:` section. It stays at the hospital, so it may quote cells."""

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import pyarrow as pa

from client.data.codes import FLAG, FLAG_SPELLINGS, read_codes
from client.data.findings import Findings
from client.data.load import needed_variables
from client.data.numbers import as_number
from client.data.table import fold, plain
from client.data.units import conversion, usual_spelling
from client.drafting import vocabulary
from client.drafting.lines import OPEN, comment, line
from client.drafting.profile import COMMON, Profile
from client.drafting.study import OTHER
from common.study import Study
from common.study.variables import Variable

_ALIKE, _SHOWN = 0.6, 12
READING = ("encoding", "sheet", "footer_rows", "separator", "decimal", "member", "dictionary")
"""The keys that say how a table is written."""


def _unread(column: Profile, levels: tuple[str, ...]) -> list[str]:
    """The spellings that `check` would not take for a level."""
    texts = [text for text, _ in column.spellings.most_common(200)]
    cells = replace(column.cells, array=pa.chunked_array([texts], pa.string()), rows=np.arange(len(texts)))
    return [
        text for text, code in zip(texts, read_codes(cells, levels or FLAG, Findings()), strict=True) if np.isnan(code)
    ]


def _likeness(name: str, variable: Variable, column: Profile) -> float:
    suits = {"number": ("number", "category", "date")}.get(variable.type, ("flag", "category", "text"))
    if column.kind not in suits:
        return 0
    ours, theirs = vocabulary.usual_words(name), vocabulary.usual_words(column.bare_name)
    if {"male", "female"} <= {*vocabulary.words(name), *vocabulary.words(column.name)}:
        return 0
    if ours == theirs:
        return 0.99
    if (
        variable.type == "number"
        and column.kind == "date"
        and ours == {"age"}
        and {"birth", "dob", "born", "birthdate"} & theirs
    ):
        return 0.7
    if (
        len(variable.levels) > 1
        and as_number(variable.levels[0]) is None
        and len(_unread(column, variable.levels)) < len(column.spellings) / 2
    ):
        return 0.9
    if ours and theirs and (ours < theirs or theirs < ours):  # `non_hdl` is not `hdl`, nor `weight_loss` `weight`.
        return (0.6 + 0.3 * len(ours & theirs) / len(ours | theirs)) * (ours ^ theirs <= vocabulary.NEUTRAL)
    if [word for word in ours if word.isdecimal()] != [word for word in theirs if word.isdecimal()]:
        return 0
    ratio = SequenceMatcher(None, "".join(vocabulary.words(name)), "".join(vocabulary.words(column.bare_name))).ratio()
    is_alike = ratio > 0.85 and plain(name)[:5] == plain(column.name)[:5]  # hypertension, hypotension
    return ratio if is_alike and not re.search(r"\d", name + column.name) else 0


def _matched(variables: dict[str, Variable], columns: list[Profile]) -> dict[str, Profile]:
    """The likest first. A variable that two columns fit equally gets neither."""
    exact = {fold(one.name): one for one in columns}
    found = {name: exact[key] for name, one in variables.items() if (key := fold(one.column or name)) in exact}
    taken = {one.name for one in found.values()}
    free = [one for one in columns if one.name not in taken]
    scores = {
        (name, at): _likeness(name, variable, one)
        for name, variable in variables.items()
        if name not in found
        for at, one in enumerate(free)
    }
    settled = set(found)
    for (name, at), score in sorted(scores.items(), key=lambda item: -item[1]):
        if score >= _ALIKE and name not in settled and free[at].name not in taken:
            settled.add(name)
            if sum(scores[name, other] == score and one.name not in taken for other, one in enumerate(free)) == 1:
                found[name] = free[at]
                taken.add(free[at].name)
    return found


def _meaning(text: str, name: str, levels: tuple[str, ...], column: Profile) -> str | None:
    """Never of a number, which may be any level's code."""
    usual, sides = vocabulary.usual_level(text), [FLAG_SPELLINGS.get(plain(level)) for level in levels or FLAG]
    if sides in ([0, 1], [1, 0]):
        if {usual, own := vocabulary.usual_level(name)} <= {"male", "female"}:
            return (levels or FLAG)[sides.index(int(usual == own))]
        # A flag that is named for survival would have these the other way round.
        is_of_death = bool({"alive", "dead", "died", "deceased", "expired", "survived", "living"} & {plain(text)})
        if plain(text) in vocabulary.YES | vocabulary.NO and not (
            is_of_death and "death" not in vocabulary.usual_words(name)
        ):
            return (
                (levels or FLAG)[sides.index(int(plain(text) in vocabulary.YES))]
                if "m" not in map(plain, column.levels)
                else None
            )
        return None
    alike = [level for level in levels if vocabulary.usual_level(level) == usual]
    if not alike and as_number(text) is None and not re.fullmatch(r"[ivx]+[abc]?", plain(text)):
        alike = [one for one in levels if plain(one) != OTHER and plain(one).startswith(plain(text))]
    return alike[0] if len(alike) == 1 else None


class _Entry:
    """One variable's line."""

    def __init__(self, name: str, variable: Variable, column: Profile) -> None:
        self.name, self.variable, self.column = name, variable, column
        self.keys: dict[str, Any] = {}
        self.guesses: list[str] = []
        self.questions: list[str] = []

    def guess(self, key: str, value: Any, what: str) -> None:
        if value:
            self.keys[key] = value
            self.guesses.append(what)

    def _of_levels(self) -> None:
        column, levels = self.column, self.variable.levels
        unread = _unread(column, levels)
        codes = [text for text in column.sentinels if text in unread]
        self.guess(
            "missing",
            [word for word in column.no_value_words if plain(word) not in map(plain, levels)] + codes,
            "codes for missing",
        )
        meanings = {text: _meaning(text, self.name, levels, column) for text in unread if text not in codes}
        if None in meanings.values():  # In a column of H and M, M is mujer.
            meanings = {text: level if len(text) > 1 else None for text, level in meanings.items()}
        other = next((one for one in levels if plain(one) == OTHER), None)
        if rare := [
            text for text, level in meanings.items() if other and not level and column.spellings[text] < COMMON
        ]:
            meanings |= dict.fromkeys(rare, other)
            self.questions.append(f"is any that became {other} a spelling of another level?")
        self.guess("values", {text: level for text, level in meanings.items() if level}, "what the values mean")
        if (
            len(levels) > 1
            and not set(levels) <= {"0", "1"}
            and all(one == other or as_number(one) is not None for one in levels)
        ):
            self.questions.append("do these codes mean here what they mean in the study?")
        if unknown := [text for text, level in meanings.items() if not level]:
            self.questions.append(
                f"under `values`, which of {', '.join(levels or FLAG)} is each of {', '.join(unknown[:_SHOWN])}?"
            )

    def _of_dates(self) -> None:
        self.questions.append(
            "these are dates, so give `since_admission` or `before_admission` here, and `admitted` above"
        )
        self.questions += filter(None, [self.column.date_problem and f"some date {self.column.date_problem}"])

    def _of_a_number(self) -> None:
        column, variable = self.column, self.variable
        self.guess("missing", column.no_value_words + column.sentinels, "codes for missing")
        if column.unit and not variable.unit:
            self.questions.append(f"the table is in {column.unit}, and the study names no unit: ask that it does")
        if not variable.unit or not len(column.numbers):
            return
        if column.unit and usual_spelling(column.unit) != usual_spelling(variable.unit):
            self.guess("unit", column.unit, "the unit, from the table")
            self.questions += [f"the `factor` from it to {variable.unit}"] * (
                not conversion(column.unit, variable.unit)
            )
        elif not column.unit:
            median, (low, high) = np.median(column.numbers), variable.range or (-np.inf, np.inf)
            verdict = (
                f"is that in {variable.unit}? If not, give its `unit`"
                if low <= median <= high
                else f"that is not in {variable.unit}, so give its `unit`"
            )
            self.questions.append(f"the table states no unit, and the median is {median:.4g}: {verdict}")

    def text(self) -> str | None:
        is_same = fold(self.variable.column or self.name) == fold(self.column.name)
        self.guess("name", not is_same and self.column.name, "the column")
        if self.variable.type != "number":
            self._of_levels()
        elif self.column.kind == "date":
            self._of_dates()
        else:
            self._of_a_number()
        return (
            line(self.name, self.keys, self.guesses, self.questions, indent=4) if self.keys or self.questions else None
        )


def mapping_lines(study: Study, file: str, columns: list[Profile], ids: Profile | None) -> Iterator[str]:
    needed = {name: one for name, one in needed_variables(study, for_prediction=False).items() if not one.when}
    single = {name: one for name, one in needed.items() if one.type != "series"}
    own_ids = next((one for one in columns if study.id and fold(one.name) == fold(study.id)), None)
    found = _matched(single, [one for one in columns if one is not (own_ids or ids)])
    yield "data:"
    yield line("file", file, indent=2)
    if header := columns[0].cells.table.source.header:
        questions = ["the file has no header, so name its columns"] * (len(found) < len(single))
        yield line("header", list(header), None, questions, indent=2)
    source = columns[0].cells.table.source
    yield from (line(key, str(value), indent=2) for key in READING if (value := getattr(source, key)))
    if study.id and not own_ids:
        yield (
            line("id", ids.name, ["each person's id"], indent=2)
            if ids
            else comment(f"id: NAME  {OPEN}: the column with each person's id", 2)
        )
    stays = [one for one in columns if vocabulary.names_a_stay(one.name) and one.is_unique and one is not ids]
    if study.id and ids and stays and len(ids.spellings) < len(ids.cells):
        yield line("stay", stays[0].name, ["each stay's id"], indent=2)
    if study.censored == "error" and any(
        single[name].type == "number" and one.has_bounds for name, one in found.items()
    ):
        yield comment(
            f"censored: limit  {OPEN}: some values are bounds, such as <5. Read them as `limit`, `half` or `missing`?",
            2,
        )
    if series := [name for name in needed if name not in single]:
        yield comment(
            f"measurements: []  {OPEN}: the tables with {', '.join(series)} over time; see docs/site-data.md", 2
        )
    entries = list(filter(None, (_Entry(name, single[name], found[name]).text() for name in single if name in found)))
    yield "  columns:" if entries else "  # columns:"
    yield from entries
    for name in (name for name in single if name not in found):
        yield comment(f"{line(name, 'NAME')}  {OPEN}: which column? Or {{absent: true}}", 4)
    if len(found) < len(single):
        used = {one.name for one in (*found.values(), own_ids or ids) if one}
        yield comment(f"Not used: {', '.join(one.name for one in columns if one.name not in used)}", 4)
