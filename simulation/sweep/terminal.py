"""A sweep's summary in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from server.commands.terminal import plain_console
from server.report.tables import Table
from simulation.sweep.groups import Group, headline_of
from simulation.sweep.summary import SUMMARY_PAGE, SUMMARY_TABLE, cautions_of, means_table, tests_table

_LABEL_WIDTH, _CELL_WIDTH = 20, 15


def _print(console: Console, table: Table) -> None:
    """In as many pieces as the terminal's width needs, so that no number is cut."""
    step, cells = max((console.width - _LABEL_WIDTH) // _CELL_WIDTH, 1), table.cells
    console.print(table.caption)
    for start in range(table.labels, len(table.header), step):
        columns = [*range(table.labels), *range(start, min(start + step, len(table.header)))]
        piece = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
        for column in columns:
            heading = table.header[column].replace("=", "=\n")
            piece.add_column(heading, justify="left" if column < table.labels else "right", overflow="fold")
        for row in cells:
            piece.add_row(*(f"{row[column].text} {row[column].aside}".strip() for column in columns))
        console.print(piece, "")


def print_summary(groups: Sequence[Group], out: Path) -> None:
    console = plain_console()
    studies = (group.jobs[0].results.study for group in groups)
    names = ", ".join(dict.fromkeys(one.name + (" (synthetic patients)" if one.synthetic else "") for one in studies))
    for alarm in cautions_of(groups, alarms=True):
        console.print(f"Caution: {alarm.text}", style="bold")
    _print(console, means_table("means", f"{names}: mean ± SD over the seeds", groups))
    if tests := tests_table(groups, headline_of(groups)[:1]):
        _print(console, tests)
    console.print(f"{SUMMARY_PAGE}, {SUMMARY_TABLE} and a folder for each job are in {out}", soft_wrap=True)
