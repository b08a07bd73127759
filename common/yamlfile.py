"""YAML files as plain data: every scalar is text until a pydantic model converts it by field."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic
import yaml

from common.errors import ConsiliumError
from common.faults import close_name, explain, explain_syntax

__all__ = ["MAX_BYTES", "MAX_DEPTH", "YamlSection", "close_name", "explain", "read_yaml", "write_yaml", "yaml_text"]
from common.formats import Format

MAX_BYTES = 2_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000


class YamlSection(pydantic.BaseModel):
    """A part of a file that people write: frozen, and a key that it does not know is an error."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


def read_yaml[M: pydantic.BaseModel](path: Path, model: type[M], format_: Format | None = None) -> M:
    """Read a file into a model, or raise one error that lists all that is wrong with it."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConsiliumError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ConsiliumError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        data = _Document(content).read()
    except _Refusal as refusal:
        raise ConsiliumError(f"{path}, {refusal}.") from None
    except yaml.MarkedYAMLError as error:
        line, problem = explain_syntax(error, content.decode("utf-8-sig", "replace").splitlines())
        raise ConsiliumError(f"{path}, line {line}: {problem}.") from None
    except yaml.YAMLError as error:
        if "characters are not allowed" in str(error):
            raise ConsiliumError(f"{path} holds a control character. Remove it, and save the file as UTF-8.") from None
        raise ConsiliumError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(data, dict):
        raise ConsiliumError(f"{path} must hold lines of the form `key: value`.")
    if format_ and str(data.get("format")).isdecimal():  # First, since a later format's new keys are unknown here.
        format_.check(path, int(data["format"]))
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        raise ConsiliumError(explain(error, str(path), model)) from None


def yaml_text(data: Mapping[str, Any]) -> str:
    """Plain data, so that `read_yaml` gives it back."""
    return yaml.safe_dump(dict(data), sort_keys=False, allow_unicode=True, width=120)


def write_yaml(path: Path, data: Mapping[str, Any]) -> None:
    path.write_text(yaml_text(data), encoding="utf-8")


class _Document:
    """Builds plain data from the parser's events, so that each limit bites before the work is done."""

    def __init__(self, content: bytes) -> None:
        self._events = yaml.parse(content, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, how many values it holds, how deep they go
        self._values = 0
        self._deepest = 0

    def read(self) -> Any:
        documents: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                if documents:
                    raise _Refusal(event, "a second document starts here; the file must hold one")
                documents.append(self._node(event, depth=0))
        return documents[0] if documents else None

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _Refusal(event, f"*{event.anchor} refers to no earlier &{event.anchor}")
            value, size, height = self._anchors[event.anchor]
            self._count(event, size, depth + height)
            return value
        if event.tag is not None:
            raise _Refusal(event, "tags (text that starts with !) are not allowed; put the text in quotes")
        values_before, deepest_before, self._deepest = self._values, self._deepest, depth
        self._count(event, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - values_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        pairs: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            key = self._node(event, depth)
            if not isinstance(key, str):
                raise _Refusal(event, "a key must be text; put it in quotes")
            if key in pairs:
                raise _Refusal(event, f"the key {key!r} is given twice")
            after = next(self._events)
            value = self._node(after, depth)
            unset = isinstance(after, yaml.ScalarEvent) and not after.style and value in ("", "~", "null")
            pairs[key] = None if unset else value
        return pairs

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise _Refusal(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if self._values > MAX_VALUES:
            raise _Refusal(event, f"more than the limit of {MAX_VALUES:,} values, counting each use of an alias")


class _Refusal(Exception):
    """Valid YAML that is not accepted."""

    def __init__(self, event: Any, problem: str) -> None:
        super().__init__(f"line {event.start_mark.line + 1}: {problem}")
