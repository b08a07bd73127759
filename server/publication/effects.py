"""What a regression says of each variable: over a meaningful change, as a curve, and in a joint test."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from common.analysis.moments import commonest_level, level_counts
from common.analysis.overview import Overview
from common.analysis.regression.interactions import ThinCell
from common.models.design import Design, Term
from common.models.log_odds import risk_of
from common.models.numbers import mean_from
from common.study import Study
from common.study.outcome_kinds import Classes, OutcomeKind
from common.values import Array
from server.publication.inference import Inference
from server.results.regression import Band, Coefficient, JointTest, OddsRatio

_POINTS, _MOST_CURVES, _MOST_LINES = 41, 12, 6


def _bends(term: Term, feature: int | None = None) -> bool:
    return any(one.transform and one.transform.bends and feature in (None, one.feature) for one in term.factors)


def joint_tests(study: Study, design: Design, inference: Inference) -> Iterator[JointTest]:
    terms, groups = design.estimated, dict[str, dict[str, list[int]]]()

    def join(name: str, place: int, *, bends: bool, interacts: bool) -> None:
        parts = groups.setdefault(name, {"all": [], "non-linear": [], "interactions": []})
        for own, belongs in zip(parts.values(), (True, bends, interacts), strict=True):
            own += [place] * belongs

    for place, term in enumerate(terms):
        for feature in (one.feature for one in term.factors):
            join(study.features[feature].name, place, bends=_bends(term, feature), interacts=bool(term.times))
    for place, term in enumerate(terms):
        if term.times:
            name = " \N{MULTIPLICATION SIGN} ".join(
                study.features[at].name for at in sorted(one.feature for one in term.factors)
            )
            join(name, place, bends=_bends(term), interacts=False)
    for place, term in enumerate(terms):
        join("(the whole model)", place, bends=_bends(term), interacts=bool(term.times))
    for name, parts in groups.items():
        for part, places in parts.items():
            if places:
                chi_square, df, p = inference.joint(places)
                yield JointTest(of=name, part=part, chi_square=chi_square, df=df, p=p)


class Effects:
    """All start from the typical patient: at each number's median, and at each variable's commonest level."""

    def __init__(
        self,
        study: Study,
        kind: OutcomeKind,
        overview: Overview,
        design: Design,
        inference: Inference,
        thin_cells: Sequence[ThinCell],
        min_cell: int,
    ) -> None:
        self._study, self._inference, self._min_cell = study, inference, min_cell
        self._shown: Callable[[Array], Array] = risk_of
        if not isinstance(kind, Classes):
            self._shown = partial(mean_from, link="log" if kind.ratio else "identity")
        self._spread, self._thin_cells = overview.spread, thin_cells
        self._design = design.model_copy(update={"imputer": None, "familiar": ()})
        self._cells = {
            study.columns[place].feature: cells for place, cells in overview.cells.items() if len(cells.start)
        }
        self._levels: dict[int, list[int]] = {}
        """With the reference first."""
        self._partners: dict[int, dict[int, None]] = {}
        for term in design.estimated:
            for one in term.factors:
                others = (other.feature for other in term.factors if other is not one)
                self._partners.setdefault(one.feature, {}).update(dict.fromkeys(others))
                if not one.numeric and not term.times:
                    self._levels.setdefault(one.feature, []).append(1 if one.level is None else one.level)
        self._typical = np.full(len(study.features), np.nan)
        for feature, levels in self._levels.items():
            self._typical[feature] = commonest_level(study, feature, overview.spread)
            levels.insert(0, commonest_level(study, feature, overview.spread, levels))
        for feature, cells in self._cells.items():
            self._typical[feature] = _short(cells.quantile(0.5))

    def _in_words(self, feature: int, value: float) -> str:
        """The reference stands for every level that has no term."""
        one, levels = self._study.features[feature], self._levels.get(feature)
        if not levels or value != levels[0]:
            return one.value_in_words(value)
        counts = level_counts(one, self._study.first_columns[feature], self._spread)
        return " or ".join(one.value_in_words(at) for at in np.flatnonzero(counts).tolist() if at not in levels[1:])

    def _is_thin(self, patient: Mapping[int, float]) -> bool:
        return any(all(patient.get(feature) == value for feature, value in cell) for cell in self._thin_cells)

    def _quartiles(self, feature: int) -> list[float]:
        cells = self._cells[feature]
        ends = [cells.quantile(0.25), cells.quantile(0.75)]
        return [_short(value) for value in (ends if ends[0] < ends[1] else cells.deciles()[::2])]

    def _settings(self, feature: int) -> Iterator[dict[int, float]]:
        """Values of what it interacts with. The first of those varies."""
        partners = [one for one in self._partners[feature] if one in self._levels or one in self._cells]
        if not partners:
            yield {}
            return
        first = min(partners, key=lambda one: one not in self._levels)
        for value in dict.fromkeys(self._levels.get(first) or self._quartiles(first)):
            yield {one: self._typical[one] for one in partners} | {first: value}

    def _combinations(self, feature: int, values: Sequence[float], setting: Mapping[int, float]) -> tuple[Array, Array]:
        """One class's [values, coefficients], and the offsets."""
        patients = np.tile(self._typical, (len(values), 1))
        patients[:, list(setting)], patients[:, feature] = list(setting.values()), values
        table, count = self._design.matrix(patients, np.arange(len(values))), len(self._design.estimated)
        return np.column_stack([np.ones(len(values)), table[:, :count]]), table[:, count:] @ self._design.scales[count:]

    def _by_class(
        self, rows: Array, offsets: Array, setting: Mapping[int, float]
    ) -> Iterator[tuple[str, list[Coefficient]]]:
        names, prefixes = self._study.features, self._study.kind.term_prefixes()
        where = ", ".join(names[one].in_words(value) for one, value in setting.items())
        for prefix, place in zip(prefixes, np.eye(len(prefixes)), strict=True):
            yield (
                prefix + where if where else prefix.removesuffix(": "),
                self._inference.of(np.kron(place, rows), offsets),
            )

    def contrasts(self) -> Iterator[OddsRatio]:
        for feature in self._partners:
            values = self._levels.get(feature) or (self._quartiles(feature) if feature in self._cells else [0])
            unit = self._study.features[feature].unit if feature in self._cells else ""
            for setting in self._settings(feature) if len(set(values)) > 1 else ():
                rows, offsets = self._combinations(feature, values, setting)
                for where, effects in self._by_class(rows[1:] - rows[0], offsets[1:] - offsets[0], setting):
                    for value, effect in zip(values[1:], effects, strict=True):
                        if any(self._is_thin({**setting, feature: end}) for end in (value, values[0])):
                            continue
                        one, other = (self._in_words(feature, end) for end in (value, values[0]))
                        change = f"{one} against {other} {unit}".rstrip()
                        yield OddsRatio(
                            variable=self._study.features[feature].name, change=change, where=where, effect=effect
                        )

    def curves(self) -> dict[str, dict[str, Band]]:
        """Of the numbers, those with the most terms first."""
        sizes = np.bincount([one.feature for one in self._design.factors])
        numbers = sorted((one for one in self._partners if one in self._cells), key=lambda one: -sizes[one])
        found: dict[str, dict[str, Band]] = {}
        for feature in numbers[:_MOST_CURVES]:
            cells = self._cells[feature]
            tail = min(max(0.02, self._min_cell / cells.patients.sum()), 0.25)
            low, high = _short(cells.quantile(tail)), _short(cells.quantile(1 - tail))
            values = np.linspace(max(low, self._design.least.get(feature, low)), high, _POINTS).tolist()
            lines = []
            for setting in self._settings(feature):
                rows, offsets = self._combinations(feature, [*values, self._typical[feature]], setting)
                if self._study.outcome.time:  # A hazard ratio, against the median.
                    rows, offsets = rows - rows[-1], offsets - offsets[-1]
                for where, effects in self._by_class(rows[:-1], offsets[:-1], setting):
                    lines.append((where, _band(values, effects, self._shown)))
            found |= {self._study.features[feature].name: dict(lines[:_MOST_LINES])} if low < high else {}
        return found


def _short(value: float) -> float:
    """To three digits, or a whole number."""
    return float(f"{value:.3g}") if abs(value) < 100 else float(round(value))


def _band(values: Sequence[float], effects: Sequence[Coefficient], shown: Callable[[Array], Array]) -> Band:
    def risks(side: int) -> list[float]:
        log_odds = np.array([one.estimate + side * (one.margin or 0) for one in effects])
        return list(shown(log_odds).tolist())

    has_edges = any(one.margin for one in effects)
    return Band(x=values, y=risks(0), low=risks(-1) if has_edges else (), high=risks(1) if has_edges else ())
