"""`python -m client predict`: a saved model applied to a hospital's patients, with each one's reasons on request."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from client import scoring
from client.cohort import chunks
from client.data.patients import Patients
from common.columns import columns_of
from common.errors import ConsiliumError
from common.files import FORMULA, write_atomically
from common.predictors import SavedModel
from common.study import Feature
from common.values import Array

_REASONS = 3


def in_words(feature: Feature, value: float) -> str:
    """In the study's own names and units."""
    if np.isnan(value):
        return f"{feature.name} missing"
    if feature.kind == "number":
        return f"{feature.name} = {value:.6g} {feature.unit}".rstrip()
    return f"{feature.name} = {(feature.levels or ('no', 'yes'))[int(value)]}"


def _reasons(saved: SavedModel, patients: Patients, explained_class: Array) -> dict[str, list[str]]:
    """The largest SHAP values: towards the event, or with more classes towards the predicted one."""
    from client.explanation import contributions

    features = saved.study.features
    columns: dict[str, list[str]] = {f"reason_{rank + 1}": [] for rank in range(min(_REASONS, len(features)))}
    for rows in chunks(np.arange(len(patients))):
        values = contributions(saved.model, saved.study, patients.values, rows).values
        values = values[np.arange(len(rows)), :, explained_class[rows]]
        for column, largest in zip(columns.values(), np.argsort(-np.abs(values), kind="stable").T, strict=False):
            effects = values[np.arange(len(rows)), largest]
            column += [
                f"{in_words(features[feature], value)} ({effect:+.2f})" if effect else ""
                for feature, value, effect in zip(largest, patients.values[rows, largest], effects, strict=True)
            ]
    return columns


def _as_text(values: object) -> pa.Array:
    return pc.replace_substring_regex(pa.array(values, pa.string()), FORMULA, r"'\1")


def predict(saved: SavedModel, patients: Patients, out: Path, *, explain: bool, waterfall: str | None) -> None:
    study = saved.study
    if waterfall is not None and not (patients.ids == waterfall).any():
        raise ConsiliumError(f"No patient has the id {waterfall!r}.")
    margins = scoring.margins(saved.model, study, patients.values, np.arange(len(patients)))
    probabilities = np.exp(scoring.log_probabilities(margins)).astype(np.float32)
    predicted = probabilities.argmax(axis=1)
    if saved.threshold is not None:
        predicted = (probabilities[:, 1] >= np.float32(saved.threshold)).astype(np.intp)
    explained_class = predicted if len(study.classes) > 2 else np.zeros_like(predicted)
    every = columns_of(study.features)
    used = {every[place].feature for place in saved.model.columns}
    columns = {
        "id" if study.id else "row": _as_text(patients.ids),
        **{f"p_{name}": probabilities[:, place] for place, name in enumerate(study.classes)},
        "predicted": _as_text(study.classes).take(predicted),
        "missing_inputs": sum(np.isnan(patients.values[:, feature]) for feature in used),
    }
    if explain:
        columns |= {name: _as_text(texts) for name, texts in _reasons(saved, patients, explained_class).items()}
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns), text)
    write_atomically(out, text.getvalue().to_pybytes())
    print(f"Wrote {len(patients):,} predictions to {out}.")
    if study.synthetic:
        print("This model was trained on synthetic patients. It says nothing about real ones.")
    if waterfall is not None:
        from client.explanation import contributions
        from client.figures import draw_waterfall

        row = np.flatnonzero(patients.ids == waterfall)[:1]
        explained, path = contributions(saved.model, study, patients.values, row), out.with_suffix(".waterfall.png")
        draw_waterfall(path, study, patients.take(row), explained, 0, int(explained_class[row[0]]))
        print(f"Wrote {path}.")
