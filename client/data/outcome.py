"""What the study works out from the columns that were read: its flags, and each patient's outcome."""

from collections.abc import Mapping

import numpy as np

from client.data.export import Export
from client.data.follow_up import first_ending, follow_up
from client.data.table import Mask, row_list
from common.study import Study
from common.study.variables import Variable
from common.values import FloatArray


def with_flags(
    study: Study, variables: Mapping[str, Variable], read: Mapping[str, FloatArray]
) -> dict[str, FloatArray]:
    columns = dict(read)
    for name, variable in variables.items():
        if variable.when:
            columns[name] = variable.when.flag(study.all_features, columns)
    return columns


def deciding_outcome(study: Study) -> set[str]:
    features = [
        *study.outcome.followed,
        *(name for condition in study.outcome.when.values() for name in condition.names),
    ]
    return study.with_sources(study.all_features[feature].variable for feature in features)


def outcome_of(study: Study, columns: Mapping[str, FloatArray]) -> FloatArray:
    """The first class whose condition holds. One that a missing value leaves open makes the outcome unknown."""
    if column := study.outcome.column:
        return columns[column] * (study.outcome.type == "classes")
    if study.outcome.time:
        return first_ending(study, columns)[0]
    rest = [index for index, name in enumerate(study.classes) if name not in study.outcome.when]
    outcome = np.array(rest[0] if rest else np.nan)
    for name, condition in reversed(study.outcome.when.items()):
        holds = condition.flag(study.all_features, columns)
        outcome = np.where(holds == 0, outcome, holds * study.classes.index(name))
    return outcome


def response_of(study: Study, export: Export, columns: Mapping[str, FloatArray], keep: Mask) -> FloatArray | None:
    """What `Patients.response` holds."""
    if study.outcome.type == "number":
        return np.asarray(columns[str(study.outcome.column)][keep, None])
    return follow_up(study, export, columns, keep) if study.outcome.time else None


def require_sound_outcome(
    study: Study, export: Export, columns: Mapping[str, FloatArray], as_written: Mapping[str, FloatArray], keep: Mask
) -> None:
    """A value that cannot be right must not decide an outcome, whether it is believed or taken as missing."""
    if study.outcome.column and study.outcome.type == "classes":
        return
    others = [(name, values, "is outside its range") for name, values in as_written.items()]
    for name, uncounted in export.findings.uncounted.items():
        if uncounted.any():
            others.append((name, np.where(uncounted, 0, columns[name]), "has a date but no admission to count from"))
        if export.mapping.columns[name].since_admission and not study.all_variables[name].range:
            others.append((name, np.where(columns[name] < 0, np.nan, columns[name]), "is before admission"))
    outcome, is_chosen = outcome_of(study, columns), np.ones(len(keep), bool)
    for rules, wanted in ((study.include, True), (study.exclude, False)) if others else ():
        for rule in rules.values():
            is_chosen &= (rule.flag(study.all_features, columns) == 1) == wanted
    for name, values, fault in others:
        other = outcome_of(study, with_flags(study, study.all_variables, {**columns, name: values}))
        # Left out as unknown, the longest stays and times would vanish from the study.
        is_lost = np.isnan(outcome) & ~np.isnan(other) & is_chosen if study.outcome.followed else False
        if (differs := (keep & (other != outcome)) | is_lost).any():
            export.findings.problems.append(
                f"{export.table.label}, {row_list(export.rows[differs])}: {name} {fault}, and that decides the "
                "outcome. Correct it, or list it under `missing` if it stands for no value."
            )
