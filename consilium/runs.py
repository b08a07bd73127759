"""A finished run, held in memory."""

import html
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import pandas as pd

from common.errors import ConsiliumError
from common.files import write_atomically
from common.models.saved import SavedModel
from common.yamlfile import close_name
from server.job import claimed
from server.report import REPORT_FILE
from server.results import RESULTS_FILE, Results

if TYPE_CHECKING:
    from consilium.estimators import Estimator


@dataclass(frozen=True)
class Picture:
    """A notebook shows it."""

    svg: str = field(repr=False)

    def _repr_svg_(self) -> str:
        return self.svg


@dataclass(frozen=True, repr=False)
class Run:
    """As the last line of a notebook's cell, it shows its report."""

    results: Results
    _saved: SavedModel | None
    _files: Mapping[PurePosixPath, bytes]

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Run:
        """From the `out` of a command or a call. What simulated hospitals kept for themselves is left there."""
        folder = Path(folder)
        results, saved = (
            Results.read(folder),
            SavedModel.read(folder / "model") if (folder / "model").is_dir() else None,
        )
        paths = [
            folder / REPORT_FILE,
            *(one for part in ("tables", "figures", "model") for one in sorted((folder / part).glob("*"))),
        ]
        files = {
            PurePosixPath(one.relative_to(folder)): one.read_bytes()
            for one in [*paths, folder / RESULTS_FILE]
            if one.is_file()
        }
        return cls(results, saved, files)

    def _in(self, part: str) -> dict[str, bytes]:
        return {path.stem: content for path, content in self._files.items() if path.parent.name == part}

    def _named(self, part: str, name: str) -> bytes:
        if name not in (known := self._in(part)):
            raise ConsiliumError(
                f"There is no {name!r} among the {part}.{close_name(name, known)} They are {', '.join(known)}."
            )
        return known[name]

    @property
    def tables(self) -> list[str]:
        return list(self._in("tables"))

    @property
    def figures(self) -> list[str]:
        return list(self._in("figures"))

    def table(self, name: str) -> pd.DataFrame:
        """As the report shows it, with small counts hidden."""
        return pd.read_csv(io.BytesIO(self._named("tables", name)), keep_default_na=False, na_values=[""])

    def figure(self, name: str) -> Picture:
        return Picture(self._named("figures", name).decode())

    @cached_property
    def model(self) -> Estimator:
        from consilium.estimators import estimator_of

        if self._saved is None:
            raise ConsiliumError("A run with model=none has no model.")
        return estimator_of(self._saved)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Never over another run."""
        with claimed(Path(folder)):
            for path, content in self._files.items():
                write_atomically(Path(folder, path), content)

    def __repr__(self) -> str:
        return f"<Run of {self.results.study.name}, at {len(self.results.hospitals)} hospitals>"

    def _repr_html_(self) -> str:
        """In a frame, so that its styles and the notebook's stay apart."""
        page = html.escape(self._files[PurePosixPath(REPORT_FILE)].decode())
        return f'<iframe title="Report" sandbox srcdoc="{page}" style="width: 100%; height: 80vh; border: 0"></iframe>'
