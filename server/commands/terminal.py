"""What a run shows in the terminal."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import box, progress
from rich.console import Console
from rich.table import Table

from common.command import log
from server.federation.exchange import Progress
from server.report.measures import NAMES
from server.results import Performance, Results

_SHORT = {
    "c_index": "C",
    "brier": "Brier",
    "observed_expected": "O/E",
    "r2": "R2",
    "mae": "MAE",
    "calibration_slope": "Slope",
}


def plain_console() -> Console:
    """Names in a study are text, never markup."""
    return Console(markup=False, highlight=False, emoji=False)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda *_: None
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    handlers = [handler for handler in log.handlers if isinstance(handler, logging.StreamHandler)]
    with progress.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("starting", total=None)
        streams = [handler.setStream(sys.stderr) for handler in handlers]  # so that messages print above the bar
        try:
            yield lambda doing, done, most: bar.update(task, description=doing, completed=done, total=most or 1)
        finally:
            for handler, stream in zip(handlers, streams, strict=True):
                handler.setStream(stream or handler.stream)


def _cells(metrics: Performance, names: Sequence[str]) -> list[str]:
    def cell(name: str) -> str:
        if name in metrics.at_least:
            return f">={int(metrics.at_least[name] * 100) / 100:.2f}"
        if (value := getattr(metrics, name)) is None:
            return "hidden" if metrics.hides(name) else "-"
        return f"{value:.3f}"

    return ["hidden" if metrics.n is None else f"{metrics.n:,}", *map(cell, names)]


def print_results(results: Results, out: Path) -> None:
    console, roles = plain_console(), list(results.hospitals.values())
    study = f"{results.study.name}{' (synthetic patients)' if results.study.synthetic else ''}"
    if results.settings.describes:
        from server.report.description import findings

        cautions = (f"Caution: {warning}" for warning in results.warnings)
        console.print(f"{study}:", *findings(results), *cautions, f"The report is in {out}", sep="\n", soft_wrap=True)
        return
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.columns[0].overflow = "fold"
    names = results.study.fitted.headline
    for heading in ("Patients", *(_SHORT.get(name, NAMES[name]) for name in names)):
        table.add_column(heading, justify="right")
    rows = {str(part): metrics for part, metrics in results.metrics.items() if metrics.n != 0}
    rows |= {
        f"{results.judged_on}: {name}": one.metrics[results.judged_on] for name, one in results.comparisons.items()
    }
    for name, metrics in rows.items():
        table.add_row(name, *_cells(metrics, names))
    console.print(f"{study}: {results.model}, {roles.count('train')} training and {roles.count('test')} test hospitals")
    for alarm in results.alarms:
        console.print(f"Caution: {alarm}", style="bold")
    console.print(table)
    if any(metrics.hidden for metrics in rows.values()):
        console.print(f"Hidden values would reveal a count below {results.settings.min_cell} (min_cell).")
    for warning in results.lesser_warnings:
        console.print(f"Caution: {warning}")
    if results.over_time:
        console.print(f"AUC, Brier and O/E are of {results.study.event}.")
    if results.threshold is not None:
        console.print(f"Threshold {results.threshold:.3g}. ", end="")
    console.print(f"Trained in {results.timing.train_s:.1f} s. The report and the model are in {out}", soft_wrap=True)
