"""From a formula to its terms, as yet unscaled."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from common.errors import NoFit
from common.models.design import Factor, Term
from common.study import Study
from common.study.formulas import Effect, Formula
from common.study.transforms import Transform

MAX_TERMS = 2000


def _factors(study: Study, effect: Effect, columns: Sequence[int], knots: tuple[float, ...]) -> Iterator[Factor]:
    for column in (study.columns[place] for place in columns):
        plain, inner = Factor(**column._asdict()), effect.transform or Transform()
        label = effect.label if column.numeric else column.name
        yield plain.model_copy(update={"name": label, "transform": effect.transform})
        base = f"({label})" if effect.transform and not inner.function else label
        bent: dict[str, dict[str, object]] = {
            f"{base}^{power}": {"power": float(power)} for power in range(2, effect.degree + 1)
        }
        bent |= {base + "'" * piece: {"knots": knots, "piece": piece} for piece in range(1, len(knots) - 1)}
        for name, change in bent.items():
            yield plain.model_copy(update={"name": name, "transform": inner.model_copy(update=change)})


def formula_terms(
    study: Study, formula: Formula, columns: Sequence[int], placed: Mapping[Effect, tuple[float, ...]]
) -> list[Term]:
    """On these of the study's columns, which hold no reference level. `placed` has the knots that are not given."""
    own: dict[int, list[int]] = {}
    for place in columns:
        own.setdefault(study.columns[place].feature, []).append(place)
    factors = {
        effect: list(_factors(study, effect, own.get(effect.feature, ()), knots))
        for effect in formula.effects
        for knots in [effect.knots if isinstance(effect.knots, tuple) else placed.get(effect, ())]
    }
    if sum(math.prod(len(factors[effect]) for effect in one) for one in formula.products) >= MAX_TERMS:
        raise NoFit(f"The formula makes more than the limit of {MAX_TERMS:,} terms. Leave out some interactions.")
    terms: dict[frozenset[Factor], Term] = {}
    for effects in formula.products:
        for some in product(*(factors[effect] for effect in effects)):
            terms.setdefault(frozenset(some), Term.product(*some))
    offsets = [
        Term.product(factor).model_copy(update={"name": f"offset({factor.name})", "is_offset": True})
        for effect in formula.offsets
        for factor in factors[effect]
    ]
    return [*terms.values(), *offsets]
