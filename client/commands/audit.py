"""`python -m client audit`: a summary of everything that the hospital has sent."""

from pathlib import Path

from client.gate.audit import ANSWERED, AUDIT_FILE, read_audit
from client.site import SiteFile
from common.protocol.questions.private import Survey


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
