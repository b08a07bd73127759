"""Writing files so that a crash leaves the old content or the new."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from common.values import V

FORMULA = r"^(\s*[=+\-@]|[\t\r])"
"""Text that a spreadsheet would run. A leading apostrophe keeps it text."""


def write_atomically(path: Path, content: bytes | str, *, private: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600 if private else 0o666)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # Until the folder is synced too, a power cut can bring back the file that was replaced.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers stay numbers, `None` is an empty cell, and text stays text in a spreadsheet."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell for cell in row]
        for row in (header, *rows)
    )
    write_atomically(path, text.getvalue().encode("utf-8-sig"))


@contextmanager
def changing(path: Path, read: Callable[[], V]) -> Iterator[V]:
    """Under a lock, a copy to change in place. It is written back if it then differs."""
    from filelock import FileLock

    with FileLock(path.with_name(f".{path.name}.lock")):
        before = read()
        yield (content := before.model_copy(deep=True))
        if content != before:
            write_atomically(path, content.model_dump_json(indent=1))
