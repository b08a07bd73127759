"""The hospital's record of everything that it sent, written before it is sent."""

import hashlib
import json
import os
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pydantic_core import to_json

from client.site import SiteFile
from common.errors import ConsiliumError
from common.formats import AUDIT_ENTRY
from common.protocol.questions.private import Survey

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
            except (ValueError, KeyError, TypeError, ConsiliumError):
                damaged.append(number)
    return runs, damaged


def print_audit(folder: Path) -> None:
    if not (folder / AUDIT_FILE).exists():
        print(f"Nothing has been sent: there is no {folder / AUDIT_FILE} yet.")
        return
    runs, damaged = read_audit(folder)
    for run, record in runs.items():
        print(f"{f'Run {run}, study {record.study}' if run else 'Outside any run'}, from {record.first}")
        for (kind, outcome), count in record.messages.items():
            print(f"  {kind:<22}{outcome:<28}{count:>9,} sent{record.sizes[kind, outcome]:>16,} bytes")
    answers = sum(n for record in runs.values() for (_, outcome), n in record.messages.items() if outcome == ANSWERED)
    refusals = sum(record.messages.total() for record in runs.values()) - answers
    size = sum(record.sizes.total() for record in runs.values())
    print(f"In all: {answers:,} answers, {refusals:,} refusals, {size:,} bytes.")
    if any(kind == Survey.__name__ for record in runs.values() for kind, _ in record.messages):
        from client.gate import budget

        print(budget.describe(folder, SiteFile.read(folder).policy))
    if damaged:
        lines = ", ".join(map(str, damaged))
        print(f"Unreadable lines in {folder / AUDIT_FILE}: {lines}. They are torn, or from a later release.")
