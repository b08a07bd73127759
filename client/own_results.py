"""What a hospital keeps in its own folder when a run ends. None of it is sent."""

import shutil

import numpy as np

from client import own_layers, scoring
from client.cohort import Cohort, column_values
from common.command import log
from common.files import write_csv
from common.predictors import NetworkModel, SavedModel


def keep(cohort: Cohort, saved: SavedModel) -> None:
    saved.write(cohort.folder / "model")
    layers = own_layers.OwnLayers(cohort.folder, saved.label).chosen()
    if layers is not None and isinstance(saved.model, NetworkModel):
        network = scoring.network_of(saved.model, saved.study)
        network.vector[network.is_norm] = layers
        model = saved.model.model_copy(update={"weights": network.vector})
        saved.model_copy(update={"model": model}).write(cohort.folder / "model-own-layers")
    shutil.rmtree(cohort.folder / own_layers.FOLDER, ignore_errors=True)
    _describe_patients(cohort)
    log.info("%s has finished. Its copy of the model and its own tables are in %s.", cohort.name, cohort.folder)


def _describe_patients(cohort: Cohort) -> None:
    patients = cohort.patients
    lines: list[tuple[object, ...]] = [
        (f"outcome={name}", len(patients), 0, int((patients.outcome == k).sum()), None, None)
        for k, name in enumerate(cohort.study.classes)
    ]
    for column in cohort.columns:
        values = column_values(patients.values, column, slice(None))
        values = values.compress(~np.isnan(values))
        numbers = (float(values.mean()), float(values.std())) if column.numeric and len(values) else (None, None)
        count = None if column.numeric else int(values.sum())
        lines.append((column.name, len(values), len(patients) - len(values), count, *numbers))
    write_csv(cohort.folder / "patients.csv", ("variable", "present", "missing", "count", "mean", "sd"), lines)
