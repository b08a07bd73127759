"""Each patient's follow-up: when it began and ended, and how."""

from collections.abc import Mapping

import numpy as np

from client.data.export import Export
from client.data.table import Mask, row_list
from common.study import Study
from common.values import FloatArray


def first_ending(study: Study, columns: Mapping[str, FloatArray]) -> tuple[FloatArray, FloatArray]:
    """Places in the study's classes, and the times. NaN is unknown, but an event with no time stays, to be refused.

    Of events at one time, the event of interest comes first. With none, follow-up ends at the earliest of the times.
    """
    outcome = study.outcome
    main = columns[str(outcome.event)]
    if levels := study.all_variables[str(outcome.event)].levels:
        known = [main == levels.index(str(level)) for level in (outcome.censored, outcome.cause)]
        main = np.select([*known, np.isnan(main)], [0, 1, np.nan], 2)
    others = outcome.also | outcome.competing
    events = np.array([main, *(columns[name] * (1 + (name in outcome.competing)) for name in others)])
    times = np.array([columns[name] for name in (str(outcome.time), *others.values())])
    time = np.where((events > 0).any(axis=0), np.where(events > 0, times, np.inf).min(axis=0), np.fmin.reduce(times))
    ending = np.where((events > 0) & ~(times > time), events, 3).min(axis=0) % 3
    ending[time > (outcome.until or np.inf)] = 0
    # An event that may have happened matters unless its own time is known to be later.
    is_open = (np.isnan(events) & ~(times > np.minimum(time, outcome.until or np.inf))).any(axis=0)
    return np.where(is_open | (np.isnan(time) & (ending == 0)), np.nan, ending), time


def follow_up(study: Study, export: Export, columns: Mapping[str, FloatArray], keep: Mask) -> FloatArray:
    """[patients kept, (exit, entry)]"""
    outcome, exit_ = study.outcome, first_ending(study, columns)[1]
    name = " or ".join(dict.fromkeys([str(outcome.time), *outcome.also.values(), *outcome.competing.values()]))
    entry = columns.get(outcome.entry or "", np.full(len(keep), np.nan))
    faults = {f"there is an event, and {name} is blank": np.isnan(exit_), f"{name} is negative": exit_ < 0}
    if other := outcome.entry:
        faults |= {f"{other} is blank or negative": ~(entry >= 0), f"{other} is after {name}": entry > exit_}
    for fault, rows in faults.items():
        if (rows := rows & keep).any():
            export.findings.problems.append(
                f"{export.table.label}, {row_list(export.rows[rows])}: {fault}. Correct it, or leave such patients "
                "out with a rule under `exclude` in the study."
            )
    return np.column_stack([exit_[keep], entry[keep]]).clip(max=outcome.until or np.inf)
