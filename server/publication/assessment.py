"""A run's predictors as they may be shown: overall, against each other, by subgroup and by hospital."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from common.analysis.evaluation.assessment import Assessment
from common.analysis.evaluation.measurement import Difference, Measured
from common.parts import PARTS, Part
from common.privacy.small_counts import is_small
from server.publication.cells import lower_bound
from server.publication.performance import digits_allowed, has_small_counts, performance, rounded
from server.publication.random_effects import SUMMARISED, summarise, summarise_auc, summarise_observed_expected
from server.results import ByHospital, Matched, Performance


@dataclass(frozen=True)
class ShownAssessment:
    exact: Assessment
    open_parts: tuple[Part, ...]
    min_cell: int

    def metrics(self, label: str) -> dict[Part, Performance]:
        def of(part: Part) -> Performance:
            if measured := self.exact.measured[label].get(part):
                return performance(measured, self.min_cell)
            return Performance(n=0) if part in self.open_parts else Performance(n=None, hidden=True)

        return {part: of(part) for part in PARTS}

    def _hides(self, part: Part) -> bool:
        main = self.exact.main[part]
        return has_small_counts(main, self.min_cell) or bool(is_small(main.classes, self.min_cell).any())

    def versus(self, label: str) -> dict[Part, dict[str, Difference]]:
        found: dict[Part, dict[str, Difference]] = {}
        for part, measured in self.exact.measured[label].items():
            both = (digits_allowed(one, self.min_cell) for one in (measured, self.exact.main[part]))
            digits = min((allowed for allowed in both if allowed is not None), default=None)
            if digits != 0 and not self._hides(part):
                names = enumerate(measured.kind.modelled_names)
                tests = {name: self.exact.differences.get((label, part, series)) for series, name in names}
                found[part] = {name: Difference(**rounded(dict(test), digits)) for name, test in tests.items() if test}
        return found

    def matched(self, label: str) -> Matched | None:
        """Who can safely go home: the model at the highest threshold that misses no more events than the score."""
        part = self.exact.judged_on
        if (score := self.exact.measured[label][part]).is_probability or score.confusion is None or self._hides(part):
            return None
        if not (bands := self.exact.main[part].series[0]).estimable:
            return None
        (tn, fp), (fn, tp) = score.confusion.tolist()
        model_tn, model_fp = bands.confusion_from(bands.last_band_finding(tp))[0].tolist()
        # The score's own rates are published with its other measures, unless a cell is small.
        step = self.min_cell if performance(score, self.min_cell).hidden else 1
        return Matched(
            part=part,
            sensitivity=lower_bound(tp, fn, step),
            score_specificity=lower_bound(tn, fp, step),
            model_specificity=lower_bound(model_tn, model_fp, self.min_cell),
            rounded=self.min_cell > 1,
        )

    def subgroups(self, withheld: Collection[str]) -> dict[str, Performance]:
        return {name: self._within(one, hide=name in withheld) for name, one in self.exact.subgroups.items()}

    def _within(self, measured: Measured | None, *, hide: bool) -> Performance:
        if hide or measured is None or self._hides(self.exact.judged_on):
            return Performance(n=None, hidden=True)
        return performance(measured, self.min_cell, brief=True)

    def by_hospital(self, hidden: Mapping[str, bool]) -> ByHospital | None:
        if not self.exact.by_hospital:
            return None
        part = self.exact.judged_on
        each = {name: measured for name, measured in self.exact.by_hospital.items() if measured.classes.any()}
        names = self.exact.main[part].kind.modelled_names[: len(self.exact.main[part].series)]
        by_class = {name: [one.series[place] for one in each.values()] for place, name in enumerate(names)}
        # Less the rows that are shown, a summary with one hidden hospital in it would be that hospital's row.
        by_class = {
            name: series
            for name, series in by_class.items()
            if not self._hides(part)
            and sum(hidden[hospital] and bands.estimable for hospital, bands in zip(each, series, strict=True)) != 1
        }
        others = {
            key: summary
            for key in SUMMARISED
            if not self._hides(part)
            and sum(hidden[name] and key in one.others for name, one in each.items()) != 1
            and (summary := summarise(key, [one.others[key] for one in each.values() if key in one.others]))
        }
        return ByHospital(
            part=part,
            others=others,
            hospitals={name: self._within(measured, hide=hidden[name]) for name, measured in each.items()},
            auc={name: summary for name, bands in by_class.items() if (summary := summarise_auc(bands))},
            observed_expected={
                name: summary for name, bands in by_class.items() if (summary := summarise_observed_expected(bands))
            },
        )
