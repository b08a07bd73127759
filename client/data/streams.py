"""The bytes of a text file, compressed or not, held to the limits as they are unpacked."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from client.data.limits import MAX_EMPTY_CELLS, require_bytes, require_cells
from common.errors import DataError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
DAMAGED = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
"""What unpacking a file can raise."""
_SAMPLED = 61  # One byte in so many is looked at to count lines.


class TextFile(NamedTuple):
    path: Path
    label: str
    member: str | None = None
    """In a zip file."""

    @contextmanager
    def opened(self) -> Iterator[Any]:
        suffix = self.path.suffix.lower()
        with ExitStack() as stack:
            if self.member is not None:
                yield stack.enter_context(stack.enter_context(zipfile.ZipFile(self.path)).open(self.member))
            elif suffix == ".xz":
                yield stack.enter_context(lzma.open(self.path))
            else:
                yield stack.enter_context(pa.input_stream(self.path, COMPRESSIONS.get(suffix)))

    @contextmanager
    def limited(self, columns: int) -> Iterator[Any]:
        """For Arrow, which gives even an empty line a cell in every column."""
        packed, size, lines = self.path.stat().st_size, 0, 0
        require_bytes(self.label, packed, packed)

        def counted(block: pa.Buffer) -> pa.Buffer:
            nonlocal size, lines
            size += len(block)
            sample = np.frombuffer(block, np.uint8)[::_SAMPLED]
            lines += _SAMPLED * max(int(np.count_nonzero(sample == end)) for end in b"\n\r")
            require_bytes(self.label, size, packed)
            require_cells(self.label, lines // 2, 1)
            if lines * columns > 2 * size + MAX_EMPTY_CELLS:
                raise DataError(f"{self.label} has empty lines for over {MAX_EMPTY_CELLS:,} cells, which is the limit.")
            return block

        with self.opened() as stream:
            yield pa.TransformInputStream(pa.input_stream(stream), counted)


def text_files(path: Path, label: str, member: str | None) -> list[TextFile]:
    """The file itself, or those in it that may hold the table."""
    if path.suffix.lower() != ".zip":
        return [TextFile(path, label)]
    with zipfile.ZipFile(path) as archive:
        held = [one for one in archive.infolist() if not one.is_dir() and "__MACOSX/" not in one.filename]
    chosen = [one for one in held if member in (None, one.filename, Path(one.filename).name)]
    if not chosen:
        raise DataError(f"{label} has no file {member or ''!r}, only: {', '.join(one.filename for one in held[:20])}.")
    if any(one.flag_bits & 1 for one in chosen):
        raise DataError(f"{label} is encrypted. Unpack it with its password, and name the file in it.")
    if len(chosen) > 100:
        raise DataError(f"{label} holds {len(chosen):,} files. Name the one to read as `member`.")
    return [TextFile(path, f"{label}, {one.filename}" if len(held) > 1 else label, one.filename) for one in chosen]
