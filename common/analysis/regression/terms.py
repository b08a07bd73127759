"""Which terms a regression has: the columns that vary, less each category's reference and any that are thin."""

from typing import NamedTuple

from common.analysis.fitting import Screened, Task
from common.analysis.screening import carriers, screen
from common.analysis.shaping import shaped
from common.errors import NoFit
from common.models.design import Design
from common.privacy.small_counts import is_small

MAX_TERMS = 2000


class Terms(NamedTuple):
    screened: Screened
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def _screened(task: Task, design: Design) -> Screened:
    """A number that a few extreme values would carry is held within bounds, and left out only if that does not help."""
    if task.precedent:
        bounded = {term.name: term for term in task.precedent.model.design.terms if term.shape}
    else:
        first, counts = screen(task, design), carriers(task)[design.places(task.study)]
        thin = [
            place
            for place, term in enumerate(design.terms)
            if term.numeric and term.name in first.left_out and counts[place] >= task.settings.min_cell
        ]
        forms = shaped(task, design.only(thin)).terms if thin else ()
        bounded = {term.name: term for term in reversed(forms) if term.shape}  # The first form is the bounded one.
        if not bounded:
            return first
    return screen(task, design.model_copy(update={"terms": tuple(bounded.get(one.name, one) for one in design.terms)}))


def terms_for(task: Task) -> Terms:
    """A category's reference is its first level that enough patients have."""
    every, fewest, counts = task.study.columns, task.settings.min_cell, carriers(task)
    levels = [place for place in task.columns if every[place].level is not None and counts[place] >= fewest]
    references = {every[place].feature: place for place in reversed(levels)}
    few = is_small(task.prepared.fewest_in_a_class, fewest)
    constant = {place for place in task.columns if not counts[place] and not few[every[place].feature]}
    columns = [place for place in task.columns if place not in constant and place not in references.values()]
    if not 0 < len(columns) < MAX_TERMS / (len(task.study.classes) - 1):
        raise NoFit(f"glm needs 1 to {MAX_TERMS:,} coefficients that vary. Use top_k, or another model.")
    screened, notes, warnings = _screened(task, task.prepared.standardised(task.study, columns)), [], []
    if constant:
        names = ", ".join(every[place].name for place in sorted(constant))
        notes.append(f"Left out of the regression, since they do not vary: {names}.")
    if references:
        notes.append(f"Reference levels: {', '.join(every[place].name for place in sorted(references.values()))}.")
    if screened.left_out:
        warnings.append(
            f"Left out of the regression, since fewer than {fewest} patients (min_cell), in all or with some outcome, "
            f"have them or set them apart from the other variables: {', '.join(screened.left_out)}. A level that is "
            "left out counts as its reference."
        )
    if screened.design.shapes:
        warnings.append(
            f"Held within bounds, since a few patients' extreme values would otherwise decide the coefficient, and "
            f"give those patients away: {', '.join(screened.design.shapes)}. The report gives the bounds."
        )
    return Terms(screened, tuple(notes), tuple(warnings))
