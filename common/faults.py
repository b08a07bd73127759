"""What the YAML parser and pydantic find wrong, in words for whoever wrote the file or the command."""

import difflib
import re
import types
import typing
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import pydantic
import yaml
from pydantic_core import ErrorDetails

MAX_ERRORS_SHOWN = 30

_QUOTE_IT = "If it is part of a value, put the value in single quotes"
_SYNTAX = {
    "escape|hexa?decimal": "within double quotes, a backslash is special. Use single quotes, as in 'C:\\data'",
    "quoted scalar": "a quote is opened and never closed",
    "flow sequence": "a list in [ ] is not closed, or lacks a comma. Put any item with : [ ] { or } in single quotes",
    "flow mapping": "a { is not closed, or a comma is missing. Put any value with : , [ ] { or } in single quotes",
    "flow node": "a value is missing within brackets, or starts with a sign that needs single quotes around it",
    "mapping values are not allowed": f"a colon is out of place, or the line is indented too far. {_QUOTE_IT}",
    "simple key": "write `key: value`, with a space after the colon",
    "block (mapping|collection)": "the line is indented unlike its neighbours, or goes on after a quote or bracket",
    "any token|an alias|an anchor|block scalar|block node|entries are not allowed|keys are not allowed": (
        f"a sign such as % @ * > or - has a meaning of its own here. {_QUOTE_IT}"
    ),
}
"""By a pattern in the parser's own words."""
_PAIRS, _LIST = "should hold `key: value` pairs", "should be a list, as in [a, b]"
_WANTED = {
    **dict.fromkeys(("model_type", "dict_type", "model_attributes_type"), _PAIRS),
    **dict.fromkeys(("tuple_type", "list_type"), _LIST),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "should be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "should be a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "should be true or false"),
    "string_type": "should be text",
    "path_type": "should be a path",
    "string_pattern_mismatch": "should hold only the characters that are allowed here",
}

Place = tuple[int | str, ...]


def explain_syntax(error: yaml.MarkedYAMLError, lines: Sequence[str]) -> tuple[int, str]:
    """The line, counted from 1, and what is wrong with it."""
    said = " ".join(filter(None, [error.context, error.problem]))
    mark = error.problem_mark
    if mark and mark.line < len(lines):
        line = lines[mark.line]
        if re.match(r" *\t", line) or line[mark.column : mark.column + 1] == "\t":
            return mark.line + 1, "there is a tab here, and YAML allows only spaces. Replace each tab with spaces"
    if re.search("quoted scalar|flow (sequence|mapping)|simple key", said):  # Noticed only later than where it is.
        mark = error.context_mark or mark
    return mark.line + 1 if mark else 1, next((text for words, text in _SYNTAX.items() if re.search(words, said)), said)


def explain(error: pydantic.ValidationError, where: str, model: type[pydantic.BaseModel] | None = None) -> str:
    """A line for each faulty key. Given the model, a misspelt key gets the close name, and no type's name is shown."""
    by_place: dict[Place, list[ErrorDetails]] = {}
    for fault in error.errors(include_url=False):
        by_place.setdefault(_as_written(model, fault["loc"]), []).append(fault)
    lines = []
    for place, faults in by_place.items():
        key = ".".join(str(step + 1) if isinstance(step, int) else step for step in place)
        key = key if key.isprintable() else repr(key)
        lines += [f"{key}: {line}" if key else line for line in _in_words(faults, place, model).splitlines()]
    if len(lines) == 1:
        return f"{where}: {lines[0]}"
    more = [f"and {len(lines) - MAX_ERRORS_SHOWN} more"] if len(lines) > MAX_ERRORS_SHOWN else []
    return "\n  ".join([f"{where} has {len(lines)} problems:", *lines[:MAX_ERRORS_SHOWN], *more])


def close_name(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, if one of the known names is close; otherwise nothing."""
    by_case = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold(), by_case, n=1)
    return f" Did you mean {by_case[close[0]]!r}?" if close else ""


def _in_words(faults: Sequence[ErrorDetails], place: Place, model: type[pydantic.BaseModel] | None) -> str:
    """A value that may be of several types has a fault for each."""
    kinds, given = {fault["type"]: fault["msg"] for fault in faults}, faults[0]["input"]
    if "extra_forbidden" in kinds:
        return "unknown key." + close_name(str(place[-1]), _keys_at(model, place[:-1]))
    if "missing" in kinds:
        return "is required."
    if "value_error" in kinds:
        return kinds["value_error"].removeprefix("Value error, ")
    if given is None:
        hint = " For the word null itself, write 'null' in quotes." if "string_type" in kinds else ""
        return f"has no value. Give it one, or leave the key out.{hint}"
    first, *others = dict.fromkeys(_wanted(fault) for fault in faults)
    text = ", or ".join([first, *(other.removeprefix("should be ") for other in others)])
    if isinstance(given, str):
        return f"{text}, not {given[:60]!r}."
    return f"{text}, not {given}." if isinstance(given, int | float) else f"{text}."


def _wanted(fault: ErrorDetails) -> str:
    if fault["type"] == "union_tag_invalid":
        return "its {discriminator} should be one of {expected_tags}, not {tag!r}".format(**fault["ctx"])
    text = re.sub(r"^(Input|String|Tuple|List|Dictionary|Value) | after validation", "", fault["msg"])
    return _WANTED.get(fault["type"], text)


def _choices(annotation: Any) -> list[Any]:
    """The types that a value may have, other than None."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _choices(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return [choice for argument in arguments for choice in _choices(argument)]
    return [] if annotation in (None, types.NoneType) else [annotation]


def _within(kind: Any, step: int | str) -> Iterator[Any]:
    if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel):
        yield from (field.annotation for name, field in kind.model_fields.items() if step == (field.alias or name))
    elif arguments := [argument for argument in typing.get_args(kind) if argument is not Ellipsis]:
        yield arguments[-1]


def _as_written(model: type[pydantic.BaseModel] | None, location: Place) -> Place:
    """Where a value may be of several types, pydantic adds the name of the one that it tried, which nobody wrote."""
    place: list[int | str] = []
    kinds, names_a_type = _choices(model), False
    for step in location:
        if names_a_type or step == "[key]":
            names_a_type = False
            continue
        place.append(step)
        inner = [_choices(annotation) for kind in kinds for annotation in _within(kind, step)]
        kinds, names_a_type = [kind for some in inner for kind in some], any(len(some) > 1 for some in inner)
    return tuple(place)


def _keys_at(model: type[pydantic.BaseModel] | None, place: Place) -> list[str]:
    models = list(_models_in(model))
    for step in place:
        fields = [inner.model_fields[step] for inner in models if isinstance(step, str) and step in inner.model_fields]
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    return [field.alias or name for inner in models for name, field in inner.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[pydantic.BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
