"""A run's totals so far, in the order of its questions. To resume is to run the analysis over them again."""

import os
import secrets
import time
import zlib
from collections import deque
from pathlib import Path
from typing import Any, BinaryIO

import msgpack

from common import formats
from common.errors import ConsiliumError
from common.files import write_atomically
from common.values import pack, unpack

CHECKPOINT_FILE = "checkpoint.bin"
_EVERY_S = 1.0


class Checkpoint:
    """A header and then entries, in msgpack. It is only added to, so a crash can tear only the last entry."""

    def __init__(self, path: Path | None, plan_digest: bytes) -> None:
        self.path, self._plan = path, plan_digest
        self.run = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
        self.data_tags: dict[str, bytes] = {}
        self._ahead: deque[tuple[bytes, bytes, int]] = deque()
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
        if header["plan"] != self._plan:
            raise ConsiliumError(
                f"{path.parent} holds an unfinished run with another study, roster or settings. "
                "Resume it with the same command as before, or choose another `out`."
            )
        self.run, self.data_tags, self._end = header["run"], header["data"], stream.tell()
        for key, value, checksum in stream:
            if zlib.crc32(key + value) != checksum:
                raise ValueError("an entry has changed")
            self._ahead.append((key, value, stream.tell()))

    def recall(self, key: bytes) -> Any:
        """The next entry. If that was for another question, it and all after it no longer hold, and this is None."""
        if not self._ahead or self._ahead[0][0] != key:
            self._ahead.clear()
            return None
        _, value, self._end = self._ahead.popleft()
        return unpack(value)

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
            header = {"format": formats.CHECKPOINT.version, "plan": self._plan, "run": self.run, "data": self.data_tags}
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
