"""The report of model=none."""

from collections.abc import Iterator

from server.report.overview import several
from server.report.page import Caution, Section
from server.report.tables import Row, Table, count, number
from server.results import Results
from server.results.description import BetweenHospitals

_LISTED = 10


def _what(one: BetweenHospitals) -> str:
    return f"how often {one.name} is missing" if one.of == "missing" else one.name


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_LISTED]) + f" and {len(names) - _LISTED} more" * (len(names) > _LISTED)


def findings(results: Results) -> Iterator[str]:
    """Also for the terminal."""
    patients, total = results.patients, results.patients.n or 0
    yield f"{several(len(results.hospitals), 'hospital')} have {several(total, 'patient')} in all."
    if not results.study.number:
        counts = (
            f"{'a hidden number' if n is None else f'{n:,}'} with “{name}”" for name, n in patients.outcome.items()
        )
        yield f"By outcome, there are {', '.join(counts)}."
    gaps = sorted(((one.missing or 0) / total, name) for name, one in patients.variables.items())
    if often := [f"{name} ({share:.0%})" for share, name in reversed(gaps) if share >= 0.1]:
        yield f"Missing for a tenth of them or more: {_listed(often)}."
    if differing := [_what(one) for one in results.differences if one.differs]:
        yield f"The hospitals differ in: {_listed(differing)}."
    elif results.differences:
        yield "No clear difference between the hospitals was found."
    if found := results.capacity:
        need = found.needs[0]
        yield (
            f"If the variables explain as little as an R² of {need.r2:g}, a regression with the study's "
            f"{several(found.parameters, 'coefficient')} needs {need.patients:,} patients to be developed on, "
            f"so the sample is {'large enough' if need.patients <= total else 'too small'}. "
            f"It would do for {several(need.most_parameters, 'coefficient')}."
        )


def summary_section(results: Results) -> Section:
    min_cell = results.settings.min_cell
    key = f"A value is “hidden” where it would reveal a count of fewer than {min_cell} patients." * (min_cell > 1)
    return Section("Summary", [" ".join(findings(results)), *map(Caution, results.warnings), key])


def differences_section(results: Results) -> Section:
    rows: list[Row] = [
        [
            _what(one),
            number(one.deviation, form=".2f"),
            "<0.001" if one.p < 0.001 else f"{one.p:g}",
            "yes" * one.differs,
        ]
        for one in results.differences
    ]
    note = (
        "The standard deviation of the hospitals' means, less what chance gives, over that of the patients. For a "
        "category it is of the level that differs most. A variable differs if that is at least 0.1, and p is below "
        "0.05 after Bonferroni's correction. Each hospital blurs its part, so they vary a little. What few patients "
        "have is left out."
    )
    header = ["Variable", "Standardised difference", "p", "Differs"]
    return Section(
        "Between hospitals",
        [Table("between-hospitals", "How far the hospitals differ", header, rows, note) if rows else None],
    )


def sample_size_section(results: Results) -> Section:
    if not (found := results.capacity):
        return Section("Sample size", ["Some outcome is too rare to develop a model for."])
    total = results.patients.n or 0
    rows: list[Row] = [
        [f"{one.r2:g}", count(one.patients), "yes" if one.patients <= total else "no", count(one.most_parameters)]
        for one in found.needs
    ]
    note = (
        f"Riley's criteria, for {several(found.parameters, 'coefficient')}, if all {total:,} patients train. "
        f"The R² is assumed, {'and' if results.study.number else 'after Nagelkerke, and'} 0.15 is usual where "
        "nothing is known. Missing values and held-out patients make the need greater."
    )
    header = ["R²", "Patients needed", "Met", "Coefficients allowed"]
    return Section("Sample size", [Table("sample-size", "Is the sample large enough?", header, rows, note)])
