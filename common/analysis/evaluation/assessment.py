"""Judging a run's predictors on the same patients: overall, against each other, by subgroup and by hospital."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from common.analysis.evaluation import measurement
from common.analysis.federation import Federation
from common.analysis.preparation import FEWEST_TO_TUNE_ON
from common.models.predictors import ClinicalScore, Predictor
from common.parts import PARTS, Part
from common.protocol.questions.evaluation import Overlaps
from common.protocol.questions.preparation import Slice
from common.values import Array
from server.publication.cells import is_small, lower_bound, publishable_subgroups
from server.publication.performance import digits_allowed, performance, rounded
from server.publication.random_effects import summarise_auc, summarise_observed_expected
from server.results import ByHospital, Difference, Matched, Performance

_PREFIX = "judged "  # Labels are users' text, and must not collide with the other shared names.


@dataclass(frozen=True)
class Contender:
    predictor: Predictor
    threshold: float | None = None
    """If it is not to be chosen here."""


class Assessment:
    """The first contender is the main model."""

    def __init__(
        self, federation: Federation, contenders: Mapping[str, Contender], census: Mapping[Part, Array]
    ) -> None:
        self._federation, self._study = federation, federation.plan.study
        self._min_cell, self._main = federation.plan.settings.min_cell, next(iter(contenders))
        self._parts = [part for part, counts in census.items() if counts.any()]
        self.judged_on: Part = self._parts[-1]
        for label, contender in contenders.items():
            federation.share(_PREFIX + label, contender.predictor)
        slices = [self._slice(label, part) for label in contenders for part in self._parts]
        slices += [self._slice(self._main, self.judged_on, name) for name in self._study.subgroups]
        grids = measurement.find_grids(federation, slices)

        in_points = {label for label, one in contenders.items() if isinstance(one.predictor, ClinicalScore)}
        self.thresholds = {label: one.threshold for label, one in contenders.items()}
        self.threshold_from: Part | None = None
        if len(self._study.classes) == 2:
            unset = [label for label, value in self.thresholds.items() if value is None and label not in in_points]
            self._choose_thresholds(unset, census, grids)
        thresholds = {_PREFIX + label: value for label, value in self.thresholds.items()}
        self._measured = measurement.measure(federation, grids, thresholds, {_PREFIX + label for label in in_points})
        others = [label for label in contenders if label != self._main]
        pairs = [(self._slice(self._main, part), self._slice(label, part)) for label in others for part in self._parts]
        self._differences = measurement.compare(federation, self._measured, pairs)

    @staticmethod
    def _slice(label: str, part: Part, subgroup: str | None = None) -> Slice:
        return Slice(predictor=_PREFIX + label, part=part, subgroup=subgroup)

    def _choose_thresholds(self, labels: list[str], census: Mapping[Part, Array], grids: measurement.Grids) -> None:
        """On validation patients, or on training patients where those are too few to give one. Never on test ones."""
        events: dict[Part, int] = {part: census[part][1] for part in self._parts}
        usable: list[Part] = ["validation"] if events.get("validation", 0) >= FEWEST_TO_TUNE_ON else []
        usable += ["train"] if events.get("train") else []
        self.thresholds |= dict.fromkeys(labels, 0.5)
        for part in usable:
            slices = {label: self._slice(label, part) for label in labels}
            tallied = measurement.tally(self._federation, {which: grids[which] for which in slices.values()})
            sensitivity = self._federation.plan.settings.sensitivity
            self.thresholds |= {label: tallied[which][0].threshold_for(sensitivity) for label, which in slices.items()}
            self.threshold_from = part if self._main in labels else self.threshold_from
            labels = [label for label in labels if self.thresholds[label] == 0]

    def metrics(self, label: str, min_cell: int | None = None) -> dict[Part, Performance]:
        empty = Performance(n=None, hidden=True) if self._federation.plan.settings.private else Performance(n=0)
        return {
            part: performance(self._measured[self._slice(label, part)], self._study.classes, min_cell or self._min_cell)
            if part in self._parts
            else (empty if part == "train" else Performance(n=0))
            for part in PARTS
        }

    def held_out(self) -> dict[Part, measurement.Measured]:
        """The main model on the patients that it was not fitted to."""
        return {part: self._measured[self._slice(self._main, part)] for part in self._parts if part != "train"}

    def _hides(self, part: Part) -> bool:
        return bool(is_small(self._measured[self._slice(self._main, part)].classes, self._min_cell).any())

    def versus(self, label: str) -> dict[Part, dict[str, Difference]]:
        names = self._study.classes[1:] if len(self._study.classes) == 2 else self._study.classes
        found: dict[Part, dict[str, Difference]] = {}
        for part in self._parts:
            both = (
                digits_allowed(self._measured[self._slice(one, part)], self._min_cell) for one in (label, self._main)
            )
            digits = min((allowed for allowed in both if allowed is not None), default=None)
            if digits != 0 and not self._hides(part):
                tests = {name: self._differences.get((self._slice(label, part), k)) for k, name in enumerate(names)}
                found[part] = {name: Difference(**rounded(dict(test), digits)) for name, test in tests.items() if test}
        return found

    def matched(self, label: str) -> Matched | None:
        """Who can safely go home: the model at the highest threshold that misses no more events than the score."""
        score, model = (self._measured[self._slice(name, self.judged_on)] for name in (label, self._main))
        bands = model.series[0]
        if score.is_probability or score.confusion is None or not bands.estimable or self._hides(self.judged_on):
            return None
        (tn, fp), (fn, tp) = score.confusion.tolist()
        model_tn, model_fp = bands.confusion_from(bands.last_band_finding(tp))[0].tolist()
        # The score's own rates are published with its other measures, unless a cell is small.
        step = self._min_cell if self.metrics(label)[self.judged_on].hidden else 1
        return Matched(
            part=self.judged_on,
            sensitivity=lower_bound(tp, fn, step),
            score_specificity=lower_bound(tn, fp, step),
            model_specificity=lower_bound(model_tn, model_fp, self._min_cell),
            rounded=self._min_cell > 1,
        )

    def subgroups(self, withheld: Collection[str]) -> dict[str, Performance]:
        if not self._study.subgroups:
            return {}
        overlaps = self._federation.total(Overlaps(part=self.judged_on)).counts
        allowed = publishable_subgroups(overlaps, self._min_cell)
        measured = {
            name: self._measured[self._slice(self._main, self.judged_on, name)] for name in self._study.subgroups
        }
        return {
            name: self._within(one, hide=name in withheld or not ok)
            for (name, one), ok in zip(measured.items(), allowed, strict=True)
        }

    def _within(self, measured: measurement.Measured, *, hide: bool) -> Performance:
        if hide or self._hides(self.judged_on):
            return Performance(n=None, hidden=True)
        return performance(measured, self._study.classes, self._min_cell, brief=True)

    def by_hospital(self, hidden: Mapping[str, bool]) -> ByHospital:
        which = self._slice(self._main, self.judged_on)
        each = measurement.measure_each(self._federation, which, self._measured[which])
        each = {name: measured for name, measured in each.items() if np.any(measured.classes)}
        names = self._study.classes[-len(self._measured[which].series) :]
        by_class = {name: [one.series[place] for one in each.values()] for place, name in enumerate(names)}
        # Less the rows that are shown, a summary with one hidden hospital in it would be that hospital's row.
        by_class = {
            name: series
            for name, series in by_class.items()
            if not self._hides(self.judged_on)
            and sum(hidden[hospital] and bands.estimable for hospital, bands in zip(each, series, strict=True)) != 1
        }
        return ByHospital(
            part=self.judged_on,
            hospitals={name: self._within(measured, hide=hidden[name]) for name, measured in each.items()},
            auc={name: summary for name, bands in by_class.items() if (summary := summarise_auc(bands))},
            observed_expected={
                name: summary for name, bands in by_class.items() if (summary := summarise_observed_expected(bands))
            },
        )
