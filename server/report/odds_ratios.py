"""A regression's odds ratios, each for a step of its variable at which it can be read."""

import math
from collections import defaultdict
from typing import NamedTuple

from common.analysis.intervals import ratio_from_log
from server.report.page import Block
from server.report.patients import with_unit
from server.report.rows import ForestPanel, ForestRow, forest_plot
from server.report.tables import Cell, Row, Table, number, p_value, words
from server.results import Results
from server.results.regression import Coefficient

_TERMS_DRAWN = 40
_FORM = "#.4g"
_READABLE = (0.02, math.log(100))
"""For the far end of an interval, in log-odds: between these, a ratio neither rounds to 1 nor leaves the plot."""


class _Term(NamedTuple):
    """In log-odds."""

    estimate: float
    se: float | None
    margin: float | None
    p: float | None

    @classmethod
    def of(cls, one: Coefficient, step: float = 1) -> _Term:
        return cls(one.estimate * step, one.se and one.se * step, one.margin and one.margin * step, one.p)

    @property
    def logs(self) -> tuple[float, float, float]:
        return self.estimate, self.estimate - (self.margin or 0), self.estimate + (self.margin or 0)

    def ratio(self) -> ForestRow | None:
        """None where a float cannot hold it."""
        value, low, high = map(ratio_from_log, self.logs)
        return ForestRow(value, (low, high)) if value and low and high else None

    def cell(self) -> Cell:
        if ratio := self.ratio():
            return number(ratio.value, ratio.interval if self.margin else None, form=_FORM)
        value, low, high = (f"exp({number(log, form='.6g').text})" for log in self.logs)
        return words(f"{value} ({low} to {high})" if self.margin else value)


def effect_cell(effect: Coefficient, *, is_ratio: bool) -> Cell:
    term = _Term.of(effect)
    return term.cell() if is_ratio else number(term.estimate, term.logs[1:] if term.margin else None, form=_FORM)


def _power_of_ten(reach: float) -> int:
    """Of the step. `reach` is the far end of the interval for one unit."""
    return 0 if not reach or _READABLE[0] <= reach <= _READABLE[1] else math.floor(math.log10(2 / reach))


def _per(power: int, unit: str | None) -> str:
    step = f"{10.0**power:,.{max(-power, 0)}f}" if abs(power) < 7 else f"1e{power}"
    return f"per {step} {unit}" if unit else f"per {step}"


def _terms(results: Results) -> dict[str, _Term]:
    """By label. With more than two classes, a number has one step for all of them."""
    prefixes = results.study.fitted.term_prefixes()
    numbers = {
        prefix + name: (prefix, name)
        for name, described in results.patients.variables.items()
        for prefix in prefixes
        if not described.counts and prefix + name in results.coefficients
    }
    reach: dict[str, float] = defaultdict(float)
    for term, (_, name) in numbers.items():
        reach[name] = max(reach[name], *map(abs, _Term.of(results.coefficients[term]).logs))
    terms, entangled = {}, set(results.regression.entangled if results.regression else ())
    for term, one in results.coefficients.items():
        if term in entangled:
            continue
        prefix, name = numbers.get(term, ("", term))
        power = _power_of_ten(reach[name]) if term in numbers else 0
        label = f"{term}, {_per(power, results.study.units.get(name))}" if power else prefix + with_unit(results, name)
        terms[label] = _Term.of(one, 10.0**power)
    return terms


def odds_ratios(results: Results) -> list[Block | None]:
    """Or hazard or mean ratios. Of the terms that are neither curved nor in an interaction."""
    terms, kind = _terms(results), results.study.fitted
    if not kind.ratio:
        return []
    each_class, has_intercepts = len(terms) // kind.equations, not results.study.follow_up
    # Each class's intercept comes first.
    if not (slopes := [label for place, label in enumerate(terms) if place % each_class or not has_intercepts]):
        return []
    title, scale, name = kind.ratio.capitalize(), kind.scale.capitalize(), f"{kind.ratio.replace(' ', '-')}s"
    step = "for one of each variable's own units, or for the step that its row names"
    note = (
        f"Each figure is {step}."
        + f" An intercept's row gives the {kind.ratio.split()[0]} where every term is 0." * has_intercepts
    )
    if all(one.p is None for one in terms.values()):
        shrunk: list[Row] = [[label, one.cell(), number(one.estimate, form=_FORM)] for label, one in terms.items()]
        return [Table(name, f"{title}s, shrunk by the penalty", ["Term", title, scale], shrunk, note)]
    rows: list[Row] = [
        [label, one.cell(), p_value(one.p), number(one.estimate, form=_FORM), number(one.se, form=_FORM)]
        for label, one in terms.items()
    ]
    ratios = {label: ratio for label in slopes if (ratio := terms[label].ratio())}
    drawn = set(sorted(ratios, key=lambda label: terms[label].p or 0)[:_TERMS_DRAWN])
    estimates = {label: ratio for label, ratio in ratios.items() if label in drawn}
    caption = f"{title}s with 95% intervals, {step}, the others held equal."
    if len(drawn) < len(slopes):
        caption += f" The {len(drawn)} terms with the smallest p are drawn."
    return [
        forest_plot(name, caption, [ForestPanel("", title, estimates, 1, ratio=True)]),
        Table(name, f"{title}s", ["Term", title, "p", scale, "Standard error"], rows, note),
    ]
