"""`python -m client predict`: a saved model applied to a hospital's patients, with each one's reasons on request."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from client.data.mapping import PARQUET, WORKBOOKS
from client.data.patients import Patients
from client.local.cautions import cautions, missing_inputs
from client.local.outcome_predictions import predictions
from common.command import log
from common.errors import ConsiliumError
from common.files import FORMULA, write_atomically
from common.models.design import chunks
from common.models.saved import SavedModel
from common.values import Array

_REASONS = 3
_NOT_CSV = (*WORKBOOKS, *PARQUET, ".gz", ".bz2", ".xz", ".zst", ".zip", ".json", ".tsv", ".png", ".yaml", ".html")


def waterfall_path(out: Path) -> Path:
    return out.with_suffix(".waterfall.png")


def require_room(out: Path, inputs: Iterable[Path], *, overwrite: bool, waterfall: bool) -> None:
    """Before any work is done. Not even `overwrite` replaces what is read."""
    if out.is_dir() or not out.name or (out.exists() and not out.is_file()):
        raise ConsiliumError(f"{out} is not a file. Give --out a file's name, such as predictions.csv.")
    if out.suffix.lower() in _NOT_CSV:
        raise ConsiliumError(
            f"Predictions are written as CSV, not as {out.suffix}. Use --out {out.with_suffix('.csv')}."
        )
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise ConsiliumError(f"{out} is one of the files that are read, and would be lost. Choose another --out.")
    for path in [out, waterfall_path(out)][: 1 + waterfall]:
        if path.exists() and not overwrite:
            raise ConsiliumError(f"{path} exists. Choose another --out, or pass --overwrite.")


def _reasons(saved: SavedModel, patients: Patients, explained_class: Array) -> dict[str, list[str]]:
    """The largest SHAP values: towards the event, or with more classes towards the predicted one."""
    from client.local.contributions import contributions

    features = saved.study.features
    columns: dict[str, list[str]] = {f"reason_{rank + 1}": [] for rank in range(min(_REASONS, len(features)))}
    for rows in chunks(np.arange(len(patients))):
        values = contributions(saved.model, saved.study, patients.values, rows).values
        values = values[np.arange(len(rows)), :, explained_class[rows]]
        for column, largest in zip(columns.values(), np.argsort(-np.abs(values), kind="stable").T, strict=False):
            effects = values[np.arange(len(rows)), largest]
            column += [
                f"{features[feature].in_words(value)} ({effect:+.2f})" if effect else ""
                for feature, value, effect in zip(largest, patients.values[rows, largest], effects, strict=True)
            ]
    return columns


def _as_text(values: object) -> pa.Array:
    return pc.replace_substring_regex(pa.array(values, pa.string()), FORMULA, r"'\1")


def predict(saved: SavedModel, patients: Patients, out: Path, *, explain: bool, waterfall: str | None) -> None:
    study = saved.study
    if waterfall is not None and not (patients.ids == waterfall).any():
        raise ConsiliumError(f"No patient has the id {waterfall!r}.")
    numbers, predicted, explained_class = predictions(study.kind, saved, patients.values)
    missing, blank = missing_inputs(saved, patients.values)
    flagged = cautions(saved, patients.values, blank)
    # With no input, the model's output says nothing of the patient, and would pass for a risk.
    columns = {
        "id" if study.id else "row": _as_text(patients.ids),
        **{name: pa.array(column, mask=blank) for name, column in numbers.items()},
    }
    if predicted is not None:
        columns["predicted"] = _as_text(study.kind.judged.classes).take(pa.array(predicted, mask=blank))
    columns["missing_inputs"] = missing
    if explain:
        reasons = _reasons(saved, patients, explained_class)
        columns |= {name: pc.if_else(blank, None, _as_text(texts)) for name, texts in reasons.items()}
    columns["caution"] = _as_text(flagged)
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns), text)
    write_atomically(out, text.getvalue().to_pybytes(), or_beside=True)
    print(f"Wrote {len(patients):,} predictions to {out}.")
    if len(rows := np.flatnonzero(flagged)):
        log.warning(
            "Caution: %s of them had inputs unlike those of training; see the column `caution`. Patient %s: %s.",
            f"{len(rows):,}",
            patients.ids[rows[0]],
            flagged[rows[0]],
        )
    if blank.any():
        log.warning("Caution: %s had no input at all, and got no prediction.", f"{blank.sum():,}")
    if study.synthetic:
        print("This model was trained on synthetic patients. It says nothing about real ones.")
    if waterfall is not None:
        from client.local.contributions import contributions
        from client.local.figures import draw_waterfall

        row = np.flatnonzero(patients.ids == waterfall)[:1]
        explained, path = contributions(saved.model, study, patients.values, row), waterfall_path(out)
        draw_waterfall(path, study, patients.take(row), explained, 0, int(explained_class[row[0]]))
        print(f"Wrote {path}.")
