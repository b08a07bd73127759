"""What a hospital keeps in its own folder when a run ends. None of it is sent."""

import shutil

import numpy as np

from client.cohort import Cohort
from client.local import own_layers
from client.local.cautions import cautions, missing_inputs
from client.local.censoring import at_horizon, whole_patients
from common.command import log
from common.files import write_csv
from common.models.predictors import NetworkModel
from common.models.saved import SavedModel
from common.parts import PARTS
from common.protocol.questions.preparation import Slice
from common.study.outcome_numbers import NumberOutcome


def keep(cohort: Cohort, saved: SavedModel | None) -> None:
    _describe_patients(cohort)
    if saved is None:
        log.info("%s has finished. Its own Table 1 is in %s.", cohort.name, cohort.folder)
        return
    saved.write(cohort.folder / "model")
    layers = own_layers.OwnLayers(cohort.folder, saved.label).chosen()
    if layers is not None and isinstance(saved.model, NetworkModel):
        network = saved.model.network(saved.study.kind)
        network.vector[network.is_norm] = layers
        model = saved.model.model_copy(update={"weights": network.vector})
        saved.model_copy(update={"model": model}).write(cohort.folder / "model-own-layers")
    shutil.rmtree(cohort.folder / own_layers.FOLDER, ignore_errors=True)
    (_describe_errors if isinstance(saved.study.kind, NumberOutcome) else _describe_performance)(cohort, saved)
    _list_cautions(cohort, saved)
    log.info("%s has finished. Its copy of the model and its own tables are in %s.", cohort.name, cohort.folder)


def _describe_patients(cohort: Cohort) -> None:
    patients = cohort.patients
    lines: list[tuple[object, ...]] = [
        (f"outcome={name}", len(patients), 0, int((patients.outcome == k).sum()), None, None)
        for k, name in enumerate(cohort.study.classes)
    ]
    for column in cohort.study.columns:
        values = cohort.column(column, slice(None))
        values = values.compress(~np.isnan(values))
        numbers = (float(values.mean()), float(values.std())) if column.numeric and len(values) else (None, None)
        count = None if column.numeric else int(values.sum())
        lines.append((column.name, len(values), len(patients) - len(values), count, *numbers))
    write_csv(cohort.folder / "patients.csv", ("variable", "present", "missing", "count", "mean", "sd"), lines)


def _list_cautions(cohort: Cohort, saved: SavedModel) -> None:
    """The held-out patients whose inputs are unlike those of training."""
    held_out = cohort.patients.take(cohort.rows(*PARTS[1:]))
    texts = cautions(saved, held_out.values, missing_inputs(saved, held_out.values)[1])
    if len(rows := np.flatnonzero(texts)):
        write_csv(cohort.folder / "cautions.csv", ("id", "caution"), zip(held_out.ids[rows], texts[rows], strict=True))


def _describe_errors(cohort: Cohort, saved: SavedModel) -> None:
    lines = []
    for part in PARTS[1:]:
        if len(rows := cohort.rows(part)):
            observed, expected = (
                cohort.response[rows, 0],
                saved.model.means(saved.study.kind, cohort.patients.values, rows),
            )
            sizes = np.abs(observed - expected)
            means = (observed.mean(), expected.mean(), np.square(sizes).mean() ** 0.5, sizes.mean())
            lines.append((part, len(rows), *map(float, means)))
    write_csv(cohort.folder / "performance.csv", ("part", "patients", "observed", "expected", "rmse", "mae"), lines)


def _describe_performance(cohort: Cohort, saved: SavedModel) -> None:
    """Of each class against the rest, on this hospital's held-out patients."""
    lines = []
    for part in PARTS[1:]:
        rows = cohort.rows(part)
        probabilities = saved.model.probabilities(saved.study.kind, cohort.patients.values, rows)
        outcome, kind = cohort.patients.outcome[rows], saved.study.kind.judged
        if saved.model.baseline:
            outcome, weights = at_horizon(cohort, Slice(predictor="", part=part, by_own_follow_up=True), rows)
            places = whole_patients(outcome, weights, probabilities[:, -1])
            outcome, probabilities = outcome[places], probabilities[places]
        for k in kind.modelled if len(outcome) else ():
            scores, is_event = probabilities[:, k], outcome == k
            others, events = np.sort(scores[~is_event]), scores[is_event]
            wins = sum(int(np.searchsorted(others, events, side).sum()) for side in ("left", "right")) / 2
            auc = wins / len(others) / len(events) if len(others) and len(events) else None
            lines.append((part, kind.classes[k], len(rows), len(events), float(scores.sum()), auc))
    write_csv(cohort.folder / "performance.csv", ("part", "class", "patients", "observed", "expected", "auc"), lines)
