"""What no approval can allow, since even an honest analysis of it could single a patient out.

These follow from the plan alone. Bounds that depend on the patients are rules of the analysis.
"""

from collections.abc import Iterator

from common.errors import ConsiliumError
from common.settings import NetworkSettings, Settings
from common.study import Study
from common.study.scores import Score

LEAST_BATCH = 32
MOST_RATE = 1.0
MOST_ROUNDS = 2000
MOST_SUBGROUPS, MOST_SUBGROUP_VARIABLES = 20, 8
MOST_TOTALS, MOST_PER_UNIT = 400, 3
MOST_SPLITS = 100
MOST_INTERACTIONS = 20


def _of_network(model: NetworkSettings) -> Iterator[str]:
    if model.batch_size < LEAST_BATCH:
        yield f"model.batch_size is below {LEAST_BATCH}, so an update would be a few patients' own."
    if (model.learning_rate or 0) > MOST_RATE:
        yield f"model.learning_rate is above {MOST_RATE:g}, so an update could rest on a few misjudged patients."
    if model.rounds > MOST_ROUNDS:
        yield f"model.rounds is above {MOST_ROUNDS:,}, and each round says more of the same patients."


def _spells_out_its_items(score: Score) -> bool:
    totals = {0.0}
    for item in score.items:
        if (
            item.when is not None
            and len(totals := totals | {round(one + item.points, 9) for one in totals}) > MOST_TOTALS
        ):
            return True
    return sum(item.per is not None for item in score.items) > MOST_PER_UNIT


def _of_study(study: Study) -> Iterator[str]:
    for name, score in study.scores.items():
        if _spells_out_its_items(score):
            yield (
                f"A total of the score {name} could spell out a patient's findings. Round its points so that its "
                f"conditions give at most {MOST_TOTALS} totals, and use at most {MOST_PER_UNIT} items with `per`."
            )
    for name in study.formulas:
        if (
            len({frozenset(one.feature for one in each) for each in study.formula(name).products if len(each) > 1})
            > MOST_INTERACTIONS
        ):
            yield f"The formula {name} could describe a patient. Use at most {MOST_INTERACTIONS} interactions."
    named = {name for condition in study.subgroups.values() for name in condition.names}
    if len(study.subgroups) > MOST_SUBGROUPS or len(named) > MOST_SUBGROUP_VARIABLES:
        yield (
            f"The overlaps of the subgroups could describe a patient. Use at most {MOST_SUBGROUPS} subgroups, on at "
            f"most {MOST_SUBGROUP_VARIABLES} variables."
        )


def beyond_safe_bounds(study: Study, settings: Settings) -> list[str]:
    """Each fault, in words. There is none where every hospital's `min_cell` is 1."""
    models = (candidate.model for candidate in settings.candidates.values())
    faults = [fault for model in models if isinstance(model, NetworkSettings) for fault in _of_network(model)]
    return list(dict.fromkeys([*faults, *_of_study(study)])) if settings.min_cell > 1 else []


def require_safe_bounds(study: Study, settings: Settings) -> None:
    if faults := beyond_safe_bounds(study, settings):
        raise ConsiliumError(f"No hospital can approve this run. {' '.join(faults)}")


def most_seeds(settings: Settings, patients: int) -> int:
    """Each seed and fold splits the same patients anew, and enough sums over different splits give each one's value."""
    splits = min(MOST_SPLITS, patients // settings.min_cell) if settings.min_cell > 1 else 2**32
    return max(splits // (settings.folds if isinstance(settings.folds, int) and settings.folds else 1), 1)
