"""How large a run may be. Checked when a run or a check starts, so that larger stored files still open."""

from itertools import pairwise

from common.errors import ConsiliumError
from common.settings import GlmSettings, NetworkSettings, Settings
from common.study import Study
from common.study.definition import MAX_FEATURES

MAX_COLUMNS = MAX_FEATURES
MAX_CONNECTIONS = 5_000_000
"""The multiplications that a network makes for one patient. In an mlp, these are its weights."""
MAX_UNITS = 100_000
"""The values that a network's hidden layers hold for one patient."""


def _widths(study: Study) -> list[int]:
    """How many columns each feature makes, counted without making them."""
    return [len(feature.levels) or 1 for feature in study.features]


def check_study_size(study: Study) -> None:
    widths = _widths(study)
    if sum(widths) > MAX_COLUMNS:
        widest = study.features[widths.index(max(widths))]
        raise ConsiliumError(
            f"The study {study.name} makes {sum(widths):,} columns, and the limit is {MAX_COLUMNS:,}. Each level of a "
            f"category is a column, and {widest.name!r} has {max(widths):,}. Merge rare levels, or leave variables out."
        )


def network_size(settings: NetworkSettings, inputs: int, margins: int) -> tuple[int, int]:
    """The connections and the hidden units of what networks.py would build."""
    hidden = settings.hidden
    if settings.name == "cnn":
        in_a_column = 3 * sum(before * after for before, after in pairwise((1, *hidden))) + hidden[-1] * margins
        return inputs * in_a_column, inputs * sum(hidden)
    return sum(before * after for before, after in pairwise((inputs, *hidden, margins))), sum(hidden)


def _require_suited(study: Study, model: GlmSettings) -> None:
    outcome = f"the outcome of the study {study.name}"
    if model.name != study.kind.regression:
        raise ConsiliumError(f"model={model.name} cannot learn {outcome}. Use model={study.kind.regression}.")
    if model.link != "identity" and study.outcome.type != "number":
        raise ConsiliumError(f"model.link is for a number, and {outcome} is none.")
    if model.penalty == "firth" and study.outcome.type == "number":
        raise ConsiliumError(f"Firth's penalty is for events, and {outcome} is a number. Use model.penalty=ridge.")


def check_run_size(study: Study, settings: Settings) -> None:
    check_study_size(study)
    if settings.private and study.outcome.entry:
        raise ConsiliumError("private_trees cannot learn when follow-up begins, so it takes no `entry`. Use model=cox.")
    widest_first = sorted(_widths(study), reverse=True)
    for candidate in settings.candidates.values():
        if isinstance(candidate.model, GlmSettings):
            _require_suited(study, candidate.model)
        if isinstance(model := candidate.model, NetworkSettings):
            inputs = sum(widest_first[: candidate.top_k])
            connections, units = network_size(model, inputs, study.kind.margins)
            for size, limit, what in (
                (connections, MAX_CONNECTIONS, "connections"),
                (units, MAX_UNITS, "hidden units"),
            ):
                if size > limit:
                    raise ConsiliumError(
                        f"The {model.name} with model.hidden={list(model.hidden)} has {size:,} {what} over {inputs:,} "
                        f"columns, and the limit is {limit:,}. Lower model.hidden, or use fewer columns with top_k."
                    )
