"""A run's finished steps and the state of its current loop, saved so that it can go on after the coordinator dies."""

import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common.errors import ConsiliumError
from common.files import write_atomically
from common.formats import CHECKPOINT
from common.values import V, Value, pack, unpack

CHECKPOINT_FILE = "checkpoint.bin"
_EVERY_S = 1.0


def inner(name: str, part: str) -> str:
    """No model's label has this separator, as `mlp/fedbn` has a slash."""
    return f"{name}: {part}"


class Checkpoint:
    def __init__(self, path: Path | None, plan_digest: bytes) -> None:
        self._path, self._plan, self._saved_at = path, plan_digest, time.monotonic()
        self.run = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
        self.data_tags: dict[str, bytes] = {}
        self._entries: dict[str, Any] = {}
        self.resumed = path is not None and path.exists()
        if path and self.resumed:
            self._load(path)

    def _load(self, path: Path) -> None:
        try:
            saved = unpack(path.read_bytes())
            if CHECKPOINT.check(path, saved["format"]) < CHECKPOINT.version:
                raise ConsiliumError(
                    f"{path.parent} holds an unfinished run of an earlier release, which this one cannot resume. "
                    "Finish it with that release, or start again with another `out`."
                )
            plan, self.run, self.data_tags, self._entries = (saved[key] for key in ("plan", "run", "data", "entries"))
        except (ValueError, TypeError, LookupError) as error:
            raise ConsiliumError(f"{path} is damaged. Start again with another `out`.") from error
        if plan != self._plan:
            raise ConsiliumError(
                f"{path.parent} holds an unfinished run with another study, roster or settings. "
                "Resume it with the same command as before, or choose another `out`."
            )

    def get(self, name: str, kind: type[V]) -> V | None:
        return kind.model_validate(self._entries[name]) if name in self._entries else None

    def step(self, name: str, kind: type[V], compute: Callable[[], V]) -> V:
        """Computed once, however often the run is resumed. It replaces the states saved under its `inner` names."""
        if (value := self.get(name, kind)) is None:
            value = compute()
            self._entries = {key: entry for key, entry in self._entries.items() if not key.startswith(inner(name, ""))}
            self._entries[name] = value
            self._write()
        return value

    def note(self, name: str, state: Callable[[], Value]) -> None:
        """Called after every step of a loop, and saved about once a second."""
        if self._path and time.monotonic() - self._saved_at > _EVERY_S:
            self._entries[name] = state()
            self._write()

    def _write(self) -> None:
        if self._path:
            saved = {"format": CHECKPOINT.version, "plan": self._plan, "run": self.run, "data": self.data_tags}
            write_atomically(self._path, pack(saved | {"entries": self._entries}), private=True)
            self._saved_at = time.monotonic()

    def remove(self) -> None:
        if self._path:
            drafts = self._path.parent.glob(f".{self._path.name}.*")  # of a coordinator that was killed as it wrote
            for path in (self._path, *drafts):
                path.unlink(missing_ok=True)
