"""A drafted mapping, put into a site file without undoing what a person has written there."""

from collections.abc import Collection, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from client.drafting.lines import GUESS, OPEN, flow
from common.errors import ConsiliumError
from common.files import write_atomically


class SiteText:
    """It need only be YAML, since a mapping may be half-written."""

    def __init__(self, path: Path) -> None:
        self._path, text = path, path.read_text(encoding="utf-8-sig")
        try:
            root, self.keys = yaml.compose(text, yaml.BaseLoader), yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise ConsiliumError(f"{path} is not YAML: {error}") from None
        pairs = root.value if isinstance(root, yaml.MappingNode) and not root.flow_style else []
        if not (pair := next((one for one in pairs if one[0].value == "data"), None)):
            raise ConsiliumError(f"In {path}, no line begins with `data:`. Write the mapping elsewhere with --out.")
        self._lines, self._node = text.splitlines(keepends=True), pair[1]
        self._first, self._end = pair[0].start_mark.line, self._node.end_mark.line + (self._node.end_mark.column > 0)
        while self._end > self._first + 1 and self._lines[self._end - 1].startswith("#"):
            self._end -= 1
        self.data: dict[str, Any] = self.keys["data"] if isinstance(self.keys["data"], dict) else {}

    def _entries(self, node: yaml.Node, values: dict[str, Any], indent: int) -> dict[str, str]:
        """Each on one line, with any mark that it still has."""
        entries = {}
        for key, _ in node.value:
            line = self._lines[key.start_mark.line].rstrip()
            marks = [line.index(f"{mark}:") for mark in (GUESS, OPEN) if f"{mark}:" in line]
            entries[key.value] = f"{' ' * indent}{flow(key.value)}: {flow(values[key.value])}"
            entries[key.value] += f"  {line[min(marks) :]}" if marks else ""
        return entries

    def _merged(self, drafted: list[str], variables: Collection[str]) -> Iterator[str]:
        """What is there stays, unless the study has lost that variable."""
        keys = self._entries(self._node, self.data, 2) if self.data else {}
        nodes = {key.value: value for key, value in self._node.value} if self.data else {}
        has_columns = isinstance(self.data.get("columns"), dict)
        columns = self._entries(nodes["columns"], self.data["columns"], 4) if has_columns else {}
        columns = {name: line for name, line in columns.items() if name in variables}
        keys = {name: line for name, line in keys.items() if name not in ("file", "columns", "query", "omop", "fhir")}
        for line in drafted:
            depth, text = len(line) - len(line.lstrip()), line.strip().removeprefix("# ")
            if (depth, text) == (2, "columns:"):
                yield from keys.values()
                yield "  columns:" if columns else line
                yield from columns.values()
            elif not any(text.startswith(f"{flow(name)}:") for name in {2: keys, 4: columns}.get(depth, ())):
                yield line

    def take(self, drafted: list[str], variables: Collection[str]) -> str:
        """Returns the new section. The file as it was is kept beside it."""
        section, path = "".join(f"{line}\n" for line in self._merged(drafted, variables)), self._path
        if self.data:
            kept = next(one for number in count(1) if not (one := path.with_name(f"site.{number}.yaml")).exists())
            write_atomically(kept, path.read_bytes(), private=True)
            print(f"What {path} said of the study's variables still holds. The earlier file is kept as {kept}.")
        write_atomically(path, "".join([*self._lines[: self._first], section, *self._lines[self._end :]]), private=True)
        return section
