"""Who was studied: the patient flow and Table 1."""

from collections.abc import Iterator, Mapping

from server.report.measures import PART_NAMES, parts_shown
from server.report.page import Section
from server.report.tables import Cell, Row, Table, absent, count, mean_and_sd, number
from server.results import Described, Population, Results

_FORM = ",.15g"  # The values come rounded.


def _flow_table(results: Results) -> Table | None:
    if results.flow is None:
        return None
    rows: list[Row] = [["Read from the hospitals' files", count(results.flow.read)]]
    rows += [[f"Excluded: {reason}", count(n)] for reason, n in results.flow.excluded.items() if n != 0]
    rows.append(["In the study", count(results.patients.n)])
    rows += [
        [f"In the study: {PART_NAMES[part].lower()}", count(results.metrics[part].n)] for part in parts_shown(results)
    ]
    return Table("patient-flow", "Patient flow", ["Step", "Patients"], rows)


def _share(counts: Mapping[str, int | None], level: str) -> Cell:
    """Of the patients with a value. No percentage where a count is hidden, since its denominator would tell."""
    known = [n for n in counts.values() if n is not None]
    return count(counts.get(level), sum(known) if len(known) == len(counts) else None)


def _is_hidden(variable: Described, patients: int | None) -> bool:
    """What is absent of a number is hidden, unless it is published that no patient has a value."""
    return patients is None or variable.missing != patients


def _mean(variable: Described, patients: int | None) -> Cell:
    return mean_and_sd(variable.mean, variable.sd, hidden=_is_hidden(variable, patients), form=_FORM)


def _median(variable: Described, patients: int | None) -> Cell | str:
    if variable.quartiles:
        lower, median, upper = variable.quartiles
        return number(median, (lower, upper), form=_FORM)
    return "" if variable.sd == 0 else absent(hidden=_is_hidden(variable, patients))


def _levels(variable: Described) -> list[str]:
    return ["yes"] if list(variable.counts) == ["yes", "no"] else list(variable.counts)


def with_unit(results: Results, name: str) -> str:
    return f"{name} ({unit})" if (unit := results.study.units.get(name)) else name


def _classes(results: Results) -> list[str]:
    return [] if results.study.number else list(results.patients.outcome)


def _response_title(results: Results) -> str:
    study = results.study
    facts = study.number or study.follow_up
    title = f"Outcome: {study.label or study.classes[0]}" if study.number else "Time at the end of follow-up"
    return f"{title} ({facts.unit})" if facts and facts.unit else title


def table_one(results: Results, name: str = "patients", caption: str = "Table 1. The patients") -> Table:
    everyone = results.patients
    rows: list[Row] = [["Patients", count(everyone.n), "", ""]]
    rows += [[f"Outcome {outcome}", _share(everyone.outcome, outcome), "", ""] for outcome in _classes(results)]
    if response := everyone.response:
        rows.append([_response_title(results), _mean(response, everyone.n), _median(response, everyone.n), ""])
    for feature, variable in everyone.variables.items():
        missing: Cell | str = count(variable.missing, everyone.n)
        if not variable.counts:
            rows.append(
                [with_unit(results, feature), _mean(variable, everyone.n), _median(variable, everyone.n), missing]
            )
        for level in _levels(variable):
            rows.append([f"{feature}: {level}", _share(variable.counts, level), "", missing])
            missing = ""
    note = "Percentages of a level are among the patients with a value. Quartiles come from pooled bins."
    if results.privacy:
        note += " These are the validation and test patients only: nothing exact is released about training patients."
    return Table(name, caption, ["Variable", "Count, or mean ± SD", "Median (quartiles)", "Missing"], rows, note)


def _hospital_rows(results: Results, hospitals: list[Population]) -> Iterator[Row]:
    yield ["Patients", *(count(one.n) for one in hospitals)]
    for outcome in _classes(results):
        yield [f"Outcome {outcome}", *(_share(one.outcome, outcome) for one in hospitals)]
    if results.patients.response:
        yield [_response_title(results), *(_mean(one.response, one.n) for one in hospitals if one.response)]
    for feature, pooled in results.patients.variables.items():
        own = [(one.variables[feature], one.n) for one in hospitals]
        if not pooled.counts:
            yield [with_unit(results, feature), *(_mean(variable, n) for variable, n in own)]
        for level in _levels(pooled):
            yield [f"{feature}: {level}", *(_share(variable.counts, level) for variable, _ in own)]
        if pooled.missing != 0:
            yield [f"{feature}: missing", *(count(variable.missing, n) for variable, n in own)]


def patients_section(results: Results) -> Section:
    by_hospital: Table | str | None = None
    if hospitals := results.patients_by_hospital:
        rows = [
            ["Role", *(results.hospitals[name] for name in hospitals)],
            *_hospital_rows(results, [*hospitals.values()]),
        ]
        note = "Counts, or mean ± SD."
        by_hospital = Table(
            "patients-by-hospital", "The patients of each hospital", ["Variable", *hospitals], rows, note
        )
    elif not results.own_results:
        by_hospital = "Nothing is shown by hospital, since not every hospital has consented to that (own_results)."
    return Section("Patients", [_flow_table(results), table_one(results), by_hospital])
