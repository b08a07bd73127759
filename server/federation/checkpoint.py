"""A run's totals so far, in the order of its questions. To resume is to run the analysis over them again."""

import os
import secrets
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import msgpack

from common import formats
from common.command import log
from common.errors import ConsiliumError
from common.files import write_atomically
from common.values import pack, unpack

CHECKPOINT_FILE = "checkpoint.bin"
_EVERY_S = 1.0


def _entries(path: Path, start: int) -> Iterator[tuple[bytes, bytes, int]]:
    """Up to the first that is torn or damaged. What it and the rest held can be asked again."""
    with path.open("rb") as file, suppress(ValueError, TypeError):
        file.seek(start)
        stream = msgpack.Unpacker(file, max_buffer_size=0)
        for key, value, checksum in stream:
            if zlib.crc32(key + value) != checksum:
                return
            yield key, value, start + stream.tell()


class Checkpoint:
    """A header and then entries, in msgpack. It is only added to, so a crash can tear only the last entry."""

    def __init__(self, path: Path | None, plan_digest: bytes) -> None:
        self.path, self._plan = path, plan_digest
        self.run = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
        self.data_tags: dict[str, bytes] = {}
        self._ahead: Iterator[tuple[bytes, bytes, int]] = iter(())
        """The entries that have yet to be replayed: each one's key, its value, and where in the file it ends."""
        self._end = 0
        self._unwritten: list[bytes] = []
        self._written_at = time.monotonic()

    def load(self) -> bool:
        """Whether there is a run to resume."""
        if self.path is None or not self.path.exists():
            return False
        try:
            with self.path.open("rb") as file:
                self._read(self.path, file)
        except (ValueError, TypeError, LookupError, msgpack.OutOfData) as error:
            raise ConsiliumError(f"{self.path} is damaged. Start again with another `out`.") from error
        return True

    def _read(self, path: Path, file: BinaryIO) -> None:
        stream = msgpack.Unpacker(file, max_buffer_size=0)
        header = stream.unpack()
        if formats.CHECKPOINT.check(path, header["format"]) < formats.CHECKPOINT.version:
            raise ConsiliumError(
                f"{path.parent} holds an unfinished run of an earlier release, which this one cannot resume. "
                "Finish it with that release, or start again with another `out`."
            )
        if (header["plan"], header["release"]) != (self._plan, version("consilium")):
            raise ConsiliumError(
                f"{path.parent} holds an unfinished run with another study, roster or settings, or of another "
                "release. Resume it with the same command as before, or choose another `out`."
            )
        self.run, self.data_tags, self._end = header["run"], header["data"], stream.tell()
        self._ahead = _entries(path, self._end)

    def recall(self, key: bytes, holds: Callable[[Any], bool]) -> Any:
        """The next entry, or None. One that is for something else ends the replay, and all after it are dropped."""
        if (entry := next(self._ahead, None)) is None:
            return None
        if entry[0] == key and holds(value := unpack(entry[1])):
            self._end = entry[2]
            return value
        log.warning("From here on the checkpoint does not fit the analysis, so the rest is asked again.")
        self._ahead = iter(())
        return None

    def record(self, key: bytes, value: object) -> None:
        """It reaches the disk within about a second."""
        packed = pack(value)
        self._unwritten.append(pack((key, packed, zlib.crc32(key + packed))))
        if time.monotonic() - self._written_at > _EVERY_S:
            self.write()

    def write(self) -> None:
        if self.path is None or not self._unwritten:
            return
        if not self._end:
            header = {"format": formats.CHECKPOINT.version, "plan": self._plan, "run": self.run}
            header |= {"data": self.data_tags, "release": version("consilium")}
            write_atomically(self.path, pack(header), private=True)
            self._end = self.path.stat().st_size
        with self.path.open("r+b") as file:
            file.truncate(file.seek(self._end))
            file.writelines(self._unwritten)
            file.flush()
            os.fsync(file.fileno())
            self._end, self._unwritten, self._written_at = file.tell(), [], time.monotonic()

    def remove(self) -> None:
        self._unwritten = []
        if self.path:
            drafts = self.path.parent.glob(f".{self.path.name}.*")  # of a coordinator that was killed as it wrote
            for path in (self.path, *drafts):
                path.unlink(missing_ok=True)
