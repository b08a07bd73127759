"""The hospital's record of everything that it sent, written before it is sent."""

import hashlib
import json
import os
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pydantic_core import to_json

from common.errors import ConsiliumError
from common.formats import AUDIT_ENTRY

AUDIT_FILE = "audit.jsonl"
ANSWERED = "answered"


class AuditLog:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = os.fspath(folder / AUDIT_FILE)

    def append(self, facts: dict[str, object], head: bytes, lanes: bytes | memoryview) -> None:
        digest = hashlib.sha256(head)
        digest.update(lanes)
        entry = {
            "format": AUDIT_ENTRY.version,
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            **facts,
            "size": len(head) + len(lanes),
            "sha256": digest.hexdigest(),
        }
        # Opened for each entry, so the log can be rotated. The newline comes first, so a line that a power cut
        # tore cannot swallow the next one.
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            line = b"\n" + to_json(entry)
            if os.write(descriptor, line) < len(line):
                raise OSError(f"{self._path} could not be written in full")
        finally:
            os.close(descriptor)


@dataclass
class RunRecord:
    first: str
    study: str
    messages: Counter[tuple[str, str]] = field(default_factory=Counter)
    sizes: Counter[tuple[str, str]] = field(default_factory=Counter)


def read_audit(folder: Path) -> tuple[dict[str, RunRecord], list[int]]:
    """By run, what was sent for each kind of question and outcome; and the numbers of any unreadable lines."""
    runs: dict[str, RunRecord] = {}
    damaged = []
    with (folder / AUDIT_FILE).open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            if not line.strip():
                continue
            try:
                entry = AUDIT_ENTRY.upgraded(folder / AUDIT_FILE, json.loads(line))
                record = runs.setdefault(entry["run"], RunRecord(entry["time"], entry["study"]))
                record.messages[entry["kind"], entry["outcome"]] += 1
                record.sizes[entry["kind"], entry["outcome"]] += entry["size"]
            except ValueError, KeyError, TypeError, ConsiliumError:
                damaged.append(number)
    return runs, damaged
