"""A regression as a paper reports it: effects, tests, the equation and the sample size."""

from collections.abc import Iterator

from common.study.outcome_kinds import OutcomeKind
from server.report.curves import band_line
from server.report.lines import Panel, line_plot
from server.report.odds_ratios import effect_cell
from server.report.page import Block
from server.report.patients import with_unit
from server.report.tables import Cell, Row, Table, count, number, p_value, words
from server.results import Results
from server.results.regression import Regression

_PARTS = {"all": "All its terms", "non-linear": "Non-linear terms", "interactions": "Interactions"}
_LONGEST_EQUATION = 60
_TIMES, _MINUS = "\N{MULTIPLICATION SIGN}", "\N{MINUS SIGN}"


def _effects(results: Results, found: Regression) -> Block | None:
    study = results.study
    panels = [
        Panel(
            name,
            with_unit(results, name),
            "Hazard ratio" if study.follow_up else "Mean" if study.number else "Risk",
            [band_line(label, band, style) for style, (label, band) in enumerate(lines.items())],
            None,
            None if study.number else (0, 1.04 * max(max(band.high or band.y) for band in lines.values()) or 1),
        )
        for name, lines in found.effects.items()
    ]
    among = f", among patients of that class or “{study.classes[0]}”" * (study.kind.equations > 1)
    bands = "" if found.penalty.strength else ", with 95% bands"
    caption = (
        f"How the {'mean' if study.number else 'risk'} changes with each number{among}{bands}. Other numbers are at "
        "their medians, and other variables at their commonest levels."
    )
    if results.study.follow_up:
        caption = f"The hazard ratio at each value of a number, against its median{bands}."
    return line_plot("effects", caption, panels)


def _contrasts(found: Regression, kind: OutcomeKind) -> Table | None:
    ratio = (kind.ratio or "difference").capitalize()
    has_settings, has_p = any(one.where for one in found.contrasts), not found.penalty.strength
    rows: list[Row] = [
        [
            one.variable,
            one.change,
            *[one.where] * has_settings,
            effect_cell(one.effect, is_ratio=bool(kind.ratio)),
            *[p_value(one.effect.p)] * has_p,
        ]
        for one in found.contrasts
    ]
    header = ["Variable", "Contrast", *["For"] * has_settings, ratio, *["p"] * has_p]
    note = "A number's upper quartile against its lower, or its outer deciles where those are equal."
    return (
        Table("contrasts", f"{ratio}s over a meaningful change", header, rows, note, 2 + has_settings) if rows else None
    )


def _tests(found: Regression) -> Table | None:
    rows: list[Row] = [
        [one.of, _PARTS[one.part], number(one.chi_square, form=",.2f"), count(one.df), p_value(one.p)]
        for one in found.tests
    ]
    note = "Wald's tests that all the coefficients named are 0. A variable's terms include its interactions."
    header = ["Variable", "Tested", "χ²", "Degrees of freedom", "p"]
    return Table("joint-tests", "Joint tests", header, rows, note, 2) if rows else None


def _written_out(results: Results, found: Regression) -> Iterator[str]:
    prefixes, terms = results.study.fitted.term_prefixes(), list(found.equation.items())
    each = len(terms) // len(prefixes)
    for place, prefix in enumerate(prefixes if each <= _LONGEST_EQUATION else ()):
        (_, intercept), *slopes = terms[place * each : (place + 1) * each]
        parts = "".join(
            f" {'+' if weight > 0 else _MINUS} {abs(weight):.7g} {_TIMES} {name.removeprefix(prefix)}"
            for name, weight in slopes
            if weight
        )
        of = f"“{prefix.removesuffix(': ')}” against “{results.study.classes[0]}”" if prefix else results.study.event
        subject = f"The log-odds of {of} are"
        if results.study.follow_up:
            subject = f"The linear predictor of the {prefix.removesuffix(': ') or 'event'} is"
        if is_number := results.study.number:
            subject = f"The {'logarithm of the ' * (is_number.link == 'log')}predicted mean is"
        yield f"{subject} {number(intercept, form='.7g').text}{parts}."
    risk = "The risk is 1 / (1 + exp(\N{MINUS SIGN}log-odds)). " if results.study.kind.has_threshold else ""
    if facts := results.study.follow_up:
        times = ", ".join(f"{horizon:.15g}" for horizon in facts.horizons)
        each_stratum = (
            f"{', '.join(f'{one:.6g}' for one in own)}{f' for {name}' * bool(name)}"
            for name, own in found.baseline_risks.items()
        )
        risk = f"At a linear predictor of 0, the risk r by {times} {facts.unit} is {'; '.join(each_stratum)}. "
        risk += (
            "The saved model gives any patient's. "
            if facts.classes[2:]
            else f"A patient's is 1 {_MINUS} (1 {_MINUS} r) ^ exp(linear predictor). "
        )
    yield f"{risk}A flag or a level counts as 1 or 0, and a:b is the product of a and b."
    if found.knots:
        knots = "; ".join(f"{name}: {', '.join(f'{knot:.10g}' for knot in own)}" for name, own in found.knots.items())
        piece = (
            "[(x - tⱼ)₊³ - (x - tₖ₋₁)₊³ (tₖ - tⱼ) / (tₖ - tₖ₋₁) + (x - tₖ)₊³ (tₖ₋₁ - tⱼ) / (tₖ - tₖ₋₁)] / (tₖ - t₁)²"
        )
        yield (
            f"With knots t₁ to tₖ, a spline's term with j primes is {piece.replace('-', _MINUS)}, where ₊ makes a "
            f"negative value 0. The knots are {knots}."
        )


def _equation(results: Results, found: Regression) -> Table:
    has_errors = bool(results.coefficients) and not found.penalty.strength
    has_fmi = has_errors and found.imputations > 0

    def cells(name: str, weight: float) -> list[Cell]:
        if not has_errors or not (one := results.coefficients.get(name)):
            return [number(weight, form=".7g"), *[words("")] * (2 * has_errors + has_fmi)]
        interval = (weight - one.margin, weight + one.margin) if one.margin else None
        errors = [number(one.se, form="#.4g"), p_value(one.p), *[number(one.fmi, form=".2f")] * has_fmi]
        return [number(weight, interval, form="#.5g"), *errors]

    header = ["Term", "Coefficient", *["Standard error", "p"] * has_errors, *["Missing information"] * has_fmi]
    rows: list[Row] = [[name, *cells(name, weight)] for name, weight in found.equation.items()]
    note = f"In {results.study.fitted.scale}, for each variable's own units."
    if has_fmi:
        note += " Missing information is the share of a coefficient's variance that is due to missing values."
    if found.penalty.strength:
        note += " A penalty biases coefficients towards 0 on purpose, so no interval or test of them is valid."
    return Table("equation", "The full equation", header, rows, note)


def _sample_size(results: Results, found: Regression) -> Table | None:
    if not (size := found.sample_size) or not (patients := results.metrics["train"].n):
        return None
    needs = {
        "Coefficients need shrinking by under 10%": size.for_shrinkage,
        "Nagelkerke's R² is optimistic by under 0.05": size.for_r2,
        "The overall risk is known to within 0.05": size.for_overall_risk,
    }
    rows: list[Row] = [
        [name, count(needed) if needed else number(None), "yes" if needed and needed <= patients else "no"]
        for name, needed in needs.items()
    ]
    note = (
        f"Riley's criteria, for {size.parameters} coefficients and {patients:,} training patients, with this model's "
        f"own Cox-Snell R² less its optimism ({size.r2:.3f}). Missing values make the need greater."
    )
    return Table("sample-size", "Is the sample large enough?", ["Criterion", "Patients needed", "Met"], rows, note)


def _tuning(found: Regression) -> Table | None:
    rows: list[Row] = [
        [number(strength, form=".3g"), number(loss, form=".5f"), "chosen" * (strength == found.penalty.strength)]
        for strength, loss in found.penalty.tuning
    ]
    caption = f"The penalty's strength, by {found.penalty.folds}-fold cross-validation"
    return Table("tuning", caption, ["Strength", "Held-out loss", "Choice"], rows) if rows else None


def effect_blocks(results: Results) -> list[Block | None]:
    found = results.regression
    return [_effects(results, found), _contrasts(found, results.study.fitted), _tests(found)] if found else []


def equation_blocks(results: Results) -> list[Block | None]:
    if not (found := results.regression):
        return []
    return [_equation(results, found), *_written_out(results, found), _tuning(found), _sample_size(results, found)]
