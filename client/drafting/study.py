"""A first study. It will be sent to others, so it has names and common levels, and no other cell or figure."""

import re
from collections.abc import Iterator
from typing import Any

from client.data.numbers import as_number
from client.data.table import fold, plain
from client.drafting import vocabulary
from client.drafting.lines import GUESS, OPEN, comment, line, one_line
from client.drafting.profile import COMMON, Profile
from common.command import printable

OTHER = "other"
"""The level that stands for all the rare ones."""
_OPENING = f"""\
# A first draft, for review: `{GUESS[2:]}` marks what was guessed, and `{OPEN[2:]}` what only you can say.
# Choose the outcome, and delete each variable that is not known at the time of prediction. Give each number its `unit`
# and its possible `range`. It holds no patient's value, and no level that fewer than {COMMON} patients have.
format: 1
name: first-study"""


def _levels(column: Profile) -> list[str]:
    meant = {level: count for level, count in column.levels.items() if level not in column.sentinels}
    common = sorted(
        (level for level, count in meant.items() if count >= COMMON), key=lambda one: (as_number(one) or 0, plain(one))
    )
    needs_other = len(common) < max(len(meant), 2) and OTHER not in map(plain, common)
    return [one_line(level) for level in common] + [OTHER] * needs_other


def _why_left_out(column: Profile) -> str | None:
    if vocabulary.may_identify(column.name) or column.is_unique:
        return "as they may identify someone"
    if column.kind == "date":
        return "as dates; a site can turn one into a time since admission"
    if column.kind == "empty" or len(column.levels) < 2:
        return "as blank, or the same for everyone"
    return "as free text, or with too many rare values" if column.kind == "text" else None


def _variable(column: Profile, taken: set[str]) -> str:
    name = column.bare_name if re.fullmatch(r"\w+", column.bare_name) else "_".join(vocabulary.words(column.bare_name))
    name = (name or "variable")[:100]
    while fold(name) in taken and fold(name) != fold(column.name):
        name += "_2"
    taken.add(fold(name))
    keys: dict[str, Any] = {"type": column.kind}
    guesses, questions = ["the type"], list[str]()
    if column.kind == "category":
        keys["levels"] = _levels(column)
        guesses += ["these may be counts, and so a number"] * (as_number(keys["levels"][0]) is not None)
    if column.kind == "number":
        keys |= {"unit": column.unit} if column.unit else {}
        guesses, questions = (["the type and the unit"], []) if column.unit else (guesses, ["its unit"])
        questions += ["if it is follow-up, it is no predictor"] * vocabulary.may_be_follow_up(column.bare_name)
    keys |= {"column": printable(column.name)[:200]} if fold(name) != fold(column.name) else {}
    return line(name, keys, guesses, questions, indent=2)


def _event_last(column: Profile) -> list[str]:
    """Of two classes that no word tells apart, the rarer is the likelier."""
    if len(levels := _levels(column)) > 2 or as_number(levels[0]) is not None:
        return levels
    return sorted(levels, key=lambda one: (plain(one) in vocabulary.YES | vocabulary.DEAD, -column.levels[one]))


def _outcome(usable: list[Profile]) -> tuple[Profile | None, str]:
    classes = [one for one in reversed(usable) if one.kind in ("flag", "category")]
    if not (
        column := min(classes, key=lambda one: (vocabulary.rank_as_outcome(one.name), one.kind != "flag"), default=None)
    ):
        return None, line("outcome", {"type": "number", "column": "NAME"}, questions=["which column, and of what type"])
    levels = ["no", "yes"] if column.kind == "flag" else _event_last(column)
    return column, line(
        "outcome", {"column": column.name, "classes": levels}, ["the column; of two classes, the last is the event"]
    )


def study_lines(columns: list[Profile], ids: Profile | None) -> Iterator[str]:
    yield _OPENING
    site = next((one for one in columns if vocabulary.names_a_site(one.name)), None)
    source = columns[0].cells.table.source
    if ids:
        yield line("id", ids.name, ["each person's id"])
        if len(ids.spellings) < len(ids.cells):
            yield comment(
                f"stays: first  {OPEN}: some person has several rows. Are they stays (`all` or `first`), or visits?"
            )
    if site:
        yield comment(line("site", site.name) + "  # if it names the hospitals of a pooled file; if not, add it below")
    reasons = {one.name: _why_left_out(one) for one in columns if one is not ids and one is not site}
    usable = [one for one in columns if reasons.get(one.name, "") is None]
    outcome, text = _outcome(usable)
    yield text
    if outcome and (
        time := next(
            (one for one in usable if one.kind == "number" and vocabulary.may_be_follow_up(one.bare_name)), None
        )
    ):
        survival = {"type": "survival", "time": time.name, "event": outcome.name, "horizons": ["TIME"]}
        yield comment(line("outcome", survival, questions=["or is it a time to an event?"]))
    if any(one.kind == "number" and one.has_bounds for one in usable):
        yield comment(
            f"censored: limit  {OPEN}: some values are bounds, such as <5. Read them as `limit`, `half` or `missing`?"
        )
    yield "variables:"
    taken = {fold(one.name) for one in columns}
    yield from (_variable(one, taken) for one in usable if one is not outcome)
    for reason in dict.fromkeys(filter(None, reasons.values())):
        yield comment(f"Left out {reason}: {', '.join(name for name, own in reasons.items() if own == reason)}")
    layout: dict[str, Any] = {"header": list(source.header)} if source.header else {}
    layout |= {key: str(value) for key in ("encoding", "sheet", "footer_rows") if (value := getattr(source, key))}
    layout |= {"missing": words} if (words := sorted({word for one in usable for word in one.no_value_words})) else {}
    if layout:
        yield line("example", layout, ["how this table is written, for a simulation"])
