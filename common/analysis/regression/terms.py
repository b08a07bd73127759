"""Which terms a regression has: those of its formula, or every column, less references and any that are thin."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from common.analysis.fitting import Screened, Task
from common.analysis.quantiles import Cells
from common.analysis.regression.interactions import ThinCell, without_thin_cells
from common.analysis.regression.knots import place_knots
from common.analysis.regression.scaling import require_defined, standardised, with_rounded_fills
from common.analysis.screening import carriers, screen, screen_together
from common.analysis.shaping import shaped
from common.errors import NoFit
from common.models.design import Design, Factor, Term
from common.models.formula_terms import MAX_TERMS, formula_terms
from common.privacy.small_counts import is_small
from common.study.formulas import Formula

_MOST_FORMS = 5
_WIDEST_OFFSET = 4
"""Its standard deviation, in log-odds. A steeper one would make the score a sum over the patients beyond some cut."""


class Terms(NamedTuple):
    screened: Screened
    design: Design
    """With the offsets."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    thin_cells: tuple[ThinCell, ...]


def _columns(task: Task, chosen: Mapping[int, int], notes: list[str]) -> list[int]:
    """Those that vary, but for each category's reference: the chosen level, or the first that enough patients have."""
    every, fewest, counts = task.study.columns, task.settings.min_cell, carriers(task)
    levels = [place for place in task.columns if every[place].level is not None and counts[place] >= fewest]
    references = {every[place].feature: place for place in reversed(levels)}
    for feature in chosen.keys() & references.keys():
        if (place := task.study.first_columns[feature] + chosen[feature]) not in levels:
            raise NoFit(
                f"Fewer than {fewest} training patients (min_cell) have {every[place].name}. Choose another "
                "reference level."
            )
        references[feature] = place
    few = is_small(task.prepared.fewest_in_a_class, fewest)
    if constant := [place for place in task.columns if not counts[place] and not few[every[place].feature]]:
        names = ", ".join(every[place].name for place in constant)
        notes.append(f"Left out of the regression, since they do not vary: {names}.")
    if references:
        notes.append(f"Reference levels: {', '.join(every[place].name for place in sorted(references.values()))}.")
    gone = {*constant, *references.values()}
    return [place for place in task.columns if place not in gone]


def _of_formula(task: Task, formula: Formula, cells: Callable[[], Mapping[int, Cells]], notes: list[str]) -> list[Term]:
    others = tuple(place for place in task.columns if task.study.columns[place].feature != formula.strata)
    columns, placed = _columns(replace(task, columns=others), formula.references, notes), {}
    for effect in formula.effects:
        if isinstance(effect.knots, int) and effect.knots and effect.feature in cells():
            knots = placed[effect] = place_knots(effect, effect.knots, cells()[effect.feature], task.settings.min_cell)
            if len(knots) < effect.knots:
                outcome = f"has {len(knots)} knots" if knots else "is a straight line"
                notes.append(f"The spline of {effect.label} {outcome}, since so many patients share a value.")
    return formula_terms(task.study, formula, columns, placed)


def _with_references(task: Task, terms: Sequence[Term]) -> list[Term]:
    """A FedAvg model has a column for every level. Of those that these patients have, the first is the reference."""
    every, counts = task.study.columns, carriers(task)
    present = [every[place] for place in task.columns if every[place].level is not None and counts[place]]
    listed = {(term.feature, term.level) for term in terms}
    has_reference = {column.feature for column in present if (column.feature, column.level) not in listed}
    references = {one.feature: one.level for one in reversed(present) if one.feature not in has_reference}
    return [term for term in terms if not any(references.get(one.feature, -1) == one.level for one in term.factors)]


def _wanted(task: Task, formula: str | None, cells: Callable[[], Mapping[int, Cells]], notes: list[str]) -> list[Term]:
    """A fold has the main fit's knots, which involve no outcome."""
    if given := task.precedent.model.design if task.precedent and (formula or task.template) else task.template:
        usable = {task.study.columns[place].feature for place in task.columns}
        terms = [term for term in given.terms if all(one.feature in usable for one in term.factors)]
        return _with_references(task, terms)
    if formula:
        return _of_formula(task, task.study.formula(formula), cells, notes)
    return [Term.of(task.study.columns[place]) for place in _columns(task, {}, notes)]


def _require_few_forms(task: Task, singles: Sequence[Term]) -> None:
    """Many functions of one number could add up to one that is 0 for all but one patient."""
    splines = {
        (one.feature, one.shape, one.transform.model_copy(update={"piece": 1}))
        for one in singles
        if one.transform and one.transform.piece
    }
    others = [one.feature for one in singles if one.numeric and not (one.transform and one.transform.piece)]
    for features, most in (([feature for feature, *_ in splines], 1), (others, _MOST_FORMS)):
        if crowded := sorted(feature for feature, count in Counter(features).items() if count > most):
            name = task.study.features[crowded[0]].name
            raise NoFit(f"{name} has too many terms. A number may have one spline, and {_MOST_FORMS} others.")


def _design(terms: Sequence[Term]) -> Design:
    if not terms:
        raise NoFit("No term is left that varies among enough training patients (min_cell), so nothing is learned.")
    return Design(terms=tuple(terms), imputes=True)


def _bounded(terms: Sequence[Term], bounds: Mapping[int, Term]) -> Iterator[Term]:
    """`bounds` has a plain, shaped term for each of some features."""

    def change(factor: Factor) -> dict[str, object]:
        return {"shape": bounds[factor.feature].shape} if factor.feature in bounds else {}

    for term in terms:
        is_replaced = term.is_plain and not term.is_offset and not term.shape and term.feature in bounds
        yield bounds[term.feature] if is_replaced else term.with_factors(change)


def _single_effects(task: Task, wanted: Sequence[Term], rounded: set[int]) -> tuple[Screened, dict[int, Term]]:
    """A number that a few extreme values would carry is held within bounds, and left out only if that does not help."""
    if task.precedent:
        terms = task.precedent.model.design.terms
        bounds = {term.feature: term for term in terms if term.shape and term.is_plain and not task.template}
    else:
        design, counts = _design(standardised(task, wanted, rounded)), carriers(task)
        first = screen(task, design)
        thin = {
            place
            for place, term in zip(design.places(task.study), design.terms, strict=True)
            if term.numeric
            and not term.shape
            and term.name in first.left_out
            and counts[place] >= task.settings.min_cell
        }
        forms = shaped(task, task.prepared.standardised(task.study, sorted(thin))).terms if thin else ()
        bounds = {term.feature: term for term in reversed(forms) if term.shape}  # The first form is the bounded one.
        if not bounds:
            return first, {}
    return screen(task, _design(standardised(task, list(_bounded(wanted, bounds)), rounded))), bounds


def _with_interactions(
    task: Task, singles: Screened, wanted: Sequence[Term], rounded: set[int], thin: list[ThinCell]
) -> Screened:
    """Only of effects that have been screened and bounded alone, since a product with an outlier is that patient's."""
    safe = {term.form for term in singles.design.terms}
    whole = [term for term in wanted if all(one.form in safe for one in term.factors)]
    if not (kept := standardised(task, without_thin_cells(task, whole, thin), rounded)):
        return singles
    design = singles.design.having([*singles.design.terms, *kept])
    return screen_together(task, design, range(len(design.terms)))


def _offsets(task: Task, wanted: Sequence[Term], unit: float) -> list[Term]:
    kept = standardised(task, wanted)
    if kept and not task.precedent:
        if sum(term.scale for term in kept) > _WIDEST_OFFSET * unit:
            names = " + ".join(term.name for term in kept[:3])
            raise NoFit(
                f"The standard deviation of {names} is above {_WIDEST_OFFSET * unit:.3g}. An offset is in the "
                "unit of the linear predictor, such as log-odds."
            )
        kept = list(screen_together(task, _design(kept), range(len(kept))).design.terms)
    if lost := sorted({term.name for term in wanted} - {term.name for term in kept}):
        raise NoFit(f"{lost[0]} rests on fewer than {task.settings.min_cell} training patients (min_cell). Remove it.")
    return [term.model_copy(update={"scale": unit}) for term in kept]


def terms_for(task: Task, formula: str | None, cells: Callable[[], Mapping[int, Cells]], unit: float) -> Terms:
    """The fit's linear predictor counts in this `unit`."""
    notes, warnings, thin = list[str](), list[str](), list[ThinCell]()
    wanted = _wanted(task, formula, cells, notes)
    singles = [term for term in wanted if not term.times and not term.is_offset]
    if not singles or len(wanted) >= MAX_TERMS / task.study.kind.equations:
        raise NoFit(f"A regression needs 1 to {MAX_TERMS:,} coefficients that vary. Use top_k, or another model.")
    if not task.precedent:
        require_defined(task, wanted)
    _require_few_forms(task, singles)
    products = [term for term in wanted if term.times]
    if rounded := with_rounded_fills(task, products):
        names = ", ".join(task.study.features[feature].name for feature in sorted(rounded))
        notes.append(f"Unless imputed, a gap takes a round value near the mean, or the commonest level: {names}.")
    screened, bounds = _single_effects(task, without_thin_cells(task, singles, thin), rounded)
    if products:
        screened = _with_interactions(task, screened, list(_bounded(products, bounds)), rounded, thin)
    design = screened.design.having([*screened.design.terms, *_offsets(task, [t for t in wanted if t.is_offset], unit)])
    given = task.study.formula(formula) if formula else task.template
    design = design.model_copy(update={"strata": given and given.strata})
    kept = {term.name for term in design.terms}
    if left_out := dict.fromkeys(term.name for term in wanted if term.name not in kept):
        warnings.append(
            f"Left out of the regression, since fewer than {task.settings.min_cell} patients (min_cell), in all or "
            f"with some outcome, have them or set them apart from the other variables: {', '.join(left_out)}. A level "
            "that is left out counts as its reference."
        )
    if names_bounded := [task.study.features[feature].name for feature in design.features if feature in bounds]:
        warnings.append(
            f"Held within bounds, since a few patients' extreme values would otherwise decide the coefficient, and "
            f"give those patients away: {', '.join(names_bounded)}. The report gives the bounds."
        )
    if thin:
        features = task.study.features
        names = "; ".join(" with ".join(features[one].in_words(value) for one, value in cell) for cell in thin[:10])
        warnings.append(f"Too few patients have these for an effect of their own, so no odds ratio is given: {names}.")
    return Terms(screened, design, tuple(notes), tuple(warnings), tuple(thin))
