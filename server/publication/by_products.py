"""Figures that are not counts, but from which a hidden count would follow."""

from collections.abc import Collection, Iterable, Mapping

from common.analysis.fitting import Loss
from common.parts import Part
from common.privacy.small_counts import is_small
from common.study import Study
from common.values import Array
from server.results import Population


def shown_losses(losses: Iterable[Loss], census: Mapping[Part, Array], min_cell: int) -> tuple[Loss, ...]:
    """Round 0 predicts the same for everyone, so its loss is a function of the class counts."""
    hidden = {
        part: None
        for part in Loss.model_fields
        if any(is_small(n, min_cell).any() for p, n in census.items() if p == part)
    }
    return tuple(loss.model_copy(update=hidden) for loss in losses) if hidden else tuple(losses)


def features_with_hidden_cells(population: Population) -> set[str]:
    return {name for name, one in population.variables.items() if one.missing is None or None in one.counts.values()}


def subgroups_naming(study: Study, features: Collection[str]) -> set[str]:
    return {name for name, condition in study.subgroups.items() if any(used in features for used in condition.names)}
