"""Writing files so that a crash leaves the old content or the new."""

import csv
import io
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from pydantic import BaseModel

from common.command import log
from common.errors import ConsiliumError
from common.private_files import create_private

_PAUSES_S = (0.01, 0.05, 0.2, 0.5, 1)
FORMULA = r"^(\s*[=+\-@]|[\t\r])"
"""Text that a spreadsheet would run. A leading apostrophe keeps it text."""


def _replace(draft: Path, path: Path, *, or_beside: bool) -> None:
    """Windows replaces no file that is open. A virus scanner soon lets go, and Excel does not."""
    for pause_s in _PAUSES_S if sys.platform == "win32" else ():
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(pause_s)
    try:
        draft.replace(path)
    except PermissionError:
        if sys.platform != "win32":
            raise
        if not or_beside:
            raise ConsiliumError(
                f"{path} is open in another program, or is read-only. Close it, and try again."
            ) from None
        other = next(one for number in count(2) if not (one := path.with_stem(f"{path.stem} ({number})")).exists())
        draft.replace(other)
        log.warning("%s is open in another program, so it is out of date. The new one is %s.", path, other.name)


def write_atomically(path: Path, content: bytes | str, *, private: bool = False, or_beside: bool = False) -> None:
    """`or_beside` is for what people read, and no program: if the file is held open, it gets another name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with os.fdopen(create_private(draft), "wb") if private else draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, path, or_beside=or_beside)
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
    write_atomically(path, text.getvalue().encode("utf-8-sig"), or_beside=True)


@contextmanager
def changing[V: BaseModel](path: Path, read: Callable[[], V]) -> Iterator[V]:
    """Under a lock, a copy to change in place. It is written back if it then differs."""
    from filelock import FileLock

    with FileLock(path.with_name(f".{path.name}.lock")):
        before = read()
        yield (content := before.model_copy(deep=True))
        if content != before:
            write_atomically(path, content.model_dump_json(indent=1))
