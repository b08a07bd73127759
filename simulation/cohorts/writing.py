"""Synthetic cohorts as CSV files."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray


def cells(values: NDArray[Any]) -> list[str]:
    """Numbers as text, where NaN is blank."""
    return ["" if value != value else f"{value:g}" for value in values.tolist()]


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]], separator: str = ",") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
