"""What a study with coded events must keep to: above all, that no predictor looks past the prediction."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from common.study.code_sets import BUILT_IN
from common.yamlfile import close_name

if TYPE_CHECKING:
    from common.study.definition import Study


def _predictors(study: Study) -> set[str]:
    """The features that models see, and those that they are worked out from."""
    names = {feature.name for feature in study.features}
    for name, variable in reversed(study.all_variables.items()):
        names |= variable.when.names if name in names and variable.when else set()
    return names


def _looking_ahead(study: Study) -> Iterator[str]:
    predictors, series = _predictors(study), study.time_series
    fix = "Shorten the window, or give the hours from the index to the prediction as `predicted_at`."
    for name, variable in study.all_variables.items():
        if name in predictors and variable.days and variable.days[1] > math.ceil(study.predicted_at / 24):
            yield f"{name} is a predictor, and looks as far as day {variable.days[1]}. {fix}"
        if series and variable.type == "series":
            ends = [
                series.windows[window][1] for one, window, _ in variable.summarised(name, series) if one in predictors
            ]
            if ends and max(ends) > study.predicted_at:
                yield f"{name} is a predictor, and looks as far as hour {max(ends):g}. {fix}"


def _follow_up_faults(study: Study) -> Iterator[str]:
    outcome = study.outcome
    for flag, time in (
        ({outcome.event: outcome.time} | outcome.also | outcome.competing).items() if outcome.time else ()
    ):
        event, until = study.all_variables[str(flag)], study.all_variables[str(time)]
        if (event.event_set or until.event_set) and not (
            event.any == until.time_to and event.days == until.days and event.days and event.days[0] >= 0
        ):
            yield f"outcome: give {flag} `any` and {time} `time_to`, with one set and the same `days` after the index."


def timing_faults(study: Study) -> Iterator[str]:
    for name, one in study.code_sets.items():
        if name in BUILT_IN:
            yield f"code_sets.{name}: every study has a set of this name. Choose another."
        elif one.fault:
            yield f"code_sets.{name}: {one.fault}"
    known = study.code_sets | BUILT_IN
    used = {name: one.event_set or one.codes for name, one in study.all_variables.items()}
    for name, wanted in [*used.items(), ("index", study.index and study.index.code_set)]:
        if wanted and wanted not in known:
            yield f"{name}: there is no {wanted!r} under `code_sets`.{close_name(wanted, known)}"
    if study.is_timed:
        yield from _looking_ahead(study)
        yield from _follow_up_faults(study)
