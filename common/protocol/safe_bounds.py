"""What no approval can allow, since even an honest analysis of it could single a patient out.

These follow from the plan alone. Bounds that depend on the patients are rules of the analysis.
"""

from collections import Counter
from collections.abc import Iterator

from common.errors import ConsiliumError
from common.models.saved import SavedModel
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
    named = {name for condition in study.subgroups.values() for name in condition.names}
    if len(study.subgroups) > MOST_SUBGROUPS or len(named) > MOST_SUBGROUP_VARIABLES:
        yield (
            f"The overlaps of the subgroups could describe a patient. Use at most {MOST_SUBGROUPS} subgroups, on at "
            f"most {MOST_SUBGROUP_VARIABLES} variables."
        )


def _of_regressions(study: Study, settings: Settings, saved: SavedModel | None) -> Iterator[str]:
    """Over all the run's formulas, since the sums of one can be subtracted from another's."""
    formulas = (study.formula(one.formula) for one in settings.candidates.values() if one.formula)
    products = [product for formula in formulas for product in formula.products if len(product) > 1]
    interactions = {frozenset(effect.feature for effect in product) for product in products}
    if saved and settings.candidates:
        interactions |= {
            frozenset(one.feature for one in term.factors) for term in saved.model.design.terms if term.times
        }
    if len(interactions) > MOST_INTERACTIONS:
        yield f"So many interactions could describe a patient. Use at most {MOST_INTERACTIONS} in a run."
    curved = {effect for product in products for effect in product if effect.knots or effect.transform}
    for feature, count in Counter(effect.feature for effect in curved).items():
        if count > 1:
            yield f"Two forms of {study.features[feature].name} in interactions could differ by one patient. Use one."


def beyond_safe_bounds(study: Study, settings: Settings, saved: SavedModel | None = None) -> list[str]:
    """Each fault, in words. There is none where every hospital's `min_cell` is 1."""
    models = (candidate.model for candidate in settings.candidates.values())
    faults = [fault for model in models if isinstance(model, NetworkSettings) for fault in _of_network(model)]
    faults += [*_of_study(study), *_of_regressions(study, settings, saved)]
    return list(dict.fromkeys(faults)) if settings.min_cell > 1 else []


def require_safe_bounds(study: Study, settings: Settings, saved: SavedModel | None) -> None:
    if faults := beyond_safe_bounds(study, settings, saved):
        raise ConsiliumError(f"No hospital can approve this run. {' '.join(faults)}")


def most_seeds(settings: Settings, patients: int) -> int:
    """Each seed and fold splits the same patients anew, and enough sums over different splits give each one's value."""
    splits = min(MOST_SPLITS, patients // settings.min_cell) if settings.min_cell > 1 else 2**32
    return max(splits // (settings.folds if isinstance(settings.folds, int) and settings.folds else 1), 1)
