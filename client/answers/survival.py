"""A hospital's share of the counts in bands of time."""

import numpy as np

from client.answers.scored import as_they_are, rows_of
from client.cohort import Cohort
from client.local.censoring import band_of, exposures, followed, life_table, share_of_band, time_at_risk
from common.models.design import chunks
from common.models.log_odds import log_odds_of
from common.protocol.questions.preparation import Slice
from common.protocol.questions.survival import (
    WEIGHING,
    BandSums,
    BandTotals,
    Concordance,
    FollowUp,
    FollowUpSums,
    PairSums,
    RiskSetCounts,
    RiskSets,
    SlopeStep,
    SlopeSums,
    TimeCensus,
    TimeCounts,
    TimeGrid,
    Weighing,
)
from common.values import Array

_REACH = 8
"""In log hazard, from the median patient's."""


def time_census(cohort: Cohort, question: TimeCensus) -> TimeCounts:
    times = cohort.response[cohort.rows(*question.parts)]
    followed = (times[:, :1] >= sorted(cohort.study.outcome.horizons)).sum(axis=0)
    return TimeCounts(np.array(int((times % 1 > 0).any())), followed)


def band_totals(cohort: Cohort, question: BandTotals) -> BandSums:
    events, spent = np.zeros(shape := question.baseline.starts.shape, np.int64), np.zeros(shape)
    for rows in chunks(cohort.rows("train")):
        own, happened = exposures(cohort, question.baseline, rows)
        events += [np.bincount(bands + 1, minlength=shape[1] + 1)[1:] for bands in happened]
        if model := question.model:
            own *= np.exp(np.minimum(model.margins(cohort.study.kind, cohort.patients.values, rows), 20)).T[:, None]
        spent += own.sum(axis=-1)
    return BandSums(events, spent * np.exp(question.baseline.log_rates))


def follow_up(cohort: Cohort, question: FollowUp) -> FollowUpSums:
    tables, patients = [], []
    for group in question.groups:
        rows = rows_of(cohort, group.of)
        if group.scores:
            scores = as_they_are(cohort, group.of).scores[:, 0]
            rows = rows[(group.scores[0] <= scores) & (scores < group.scores[1])]
        tables.append(life_table(cohort, question.grid, rows))
        patients.append([len(rows), np.count_nonzero(cohort.patients.outcome[rows] == 1)])
    return FollowUpSums(np.array(tables), np.array(patients))


def _followed(cohort: Cohort, grid: TimeGrid, which: Slice) -> tuple[Array, Array, Array]:
    """Each patient's entry and exit, and whether that was by the event. A competing one counts as censoring."""
    entry, exit_, ending = followed(cohort, grid, rows_of(cohort, which))
    return entry, exit_, ending == 1


def _placed(cohort: Cohort, grid: TimeGrid, which: Slice, cuts: Array) -> tuple[Array, Array, Array, Array]:
    """With the bin of the score."""
    return *_followed(cohort, grid, which), np.searchsorted(cuts, as_they_are(cohort, which).scores[:, 0], "right")


def _first_edge(grid: TimeGrid, entry: Array) -> Array:
    """Who enters at an edge was not at risk for the events that it ends."""
    return np.where(entry <= grid.edges[0], 0, np.searchsorted(grid.edges, entry, "right"))


def risk_sets(cohort: Cohort, question: RiskSets) -> RiskSetCounts:
    grid, width = cohort.shared(WEIGHING, Weighing).grid, question.cuts.shape[1] + 1
    counts = np.zeros((len(question.slices), 2, len(grid.edges), width))

    def by_edge(edges: Array, bins: Array) -> Array:
        """How many have come by each edge, of those who first count at these."""
        found = np.bincount(edges * width + bins, minlength=(len(grid.edges) + 1) * width)
        return np.asarray(found.reshape(-1, width).cumsum(axis=0)[:-1].cumsum(axis=1))

    for own, which, cuts in zip(counts, question.slices, question.cuts, strict=True):
        entry, exit_, is_event, bins = _placed(cohort, grid, which, cuts)
        gone = np.where(is_event, band_of(grid, exit_) + 1, np.searchsorted(grid.edges, exit_, "right"))
        own[0] = by_edge(np.minimum(_first_edge(grid, entry), gone), bins) - by_edge(gone, bins)
        own[1] = by_edge(gone[is_event], bins[is_event])
    return RiskSetCounts(counts)


def _below_and_all(table: Array, bins: Array, bands: Array, shares: Array) -> Array:
    """[2, rows], from [edges, bins]: so far through these bands, those scored lower and half the tied; and all."""
    middle = table - np.diff(table, prepend=0) / 2
    ends = [np.array([middle[edges, bins], table[edges, -1]]) for edges in (bands, bands + 1)]
    return np.asarray(ends[0] + shares * (ends[1] - ends[0]))


def concordance(cohort: Cohort, question: Concordance) -> PairSums:
    grid, sets = cohort.shared(WEIGHING, Weighing).grid, question.sets
    sums = np.zeros((len(sets.slices), 2, 5))
    counts = risk_sets(cohort, sets).counts if question.counts is None else question.counts
    for own, which, cuts, (at_risk, events), both in zip(
        sums, sets.slices, sets.cuts, counts, question.weights, strict=True
    ):
        entry, exit_, is_event, bins = _placed(cohort, grid, which, cuts)
        bands, shares = share_of_band(grid, exit_)
        # The events of one moment are not compared with each other.
        is_tied = is_event & (np.diff(grid.edges)[bands] < 1.01 * grid.tick)
        before, after = np.where(is_tied, 0, shares), np.where(is_tied, 1, shares)
        itself = np.outer([0.5, 1], (1 - after) * (_first_edge(grid, entry) <= bands))  # Counted at the band's start.
        pairs = (_below_and_all(at_risk, bins, bands, after) - itself) * is_event
        for total, weights in zip(own, both, strict=True):
            weighted = np.cumsum(np.diff(events, axis=0, prepend=0) * np.append(0, weights)[:, None], axis=0)
            by_entry = _below_and_all(weighted, bins, *share_of_band(grid, entry))
            lower, earlier = _below_and_all(weighted, bins, bands, before) - by_entry
            first = pairs * weights[bands]
            right, every = first[0] + earlier - lower, first[1] + earlier  # All the pairs that the patient is in.
            total[:] = *first.sum(axis=1), right @ right, right @ every, every @ every
    return PairSums(sums)


def slope_step(cohort: Cohort, question: SlopeStep) -> SlopeSums:
    grid = cohort.shared(WEIGHING, Weighing).grid
    at_risk, events = np.zeros((len(question.slices), len(grid.edges) - 1, 3)), np.zeros(len(question.slices))
    for place, (which, bands) in enumerate(zip(question.slices, question.bands, strict=True)):
        entry, exit_, is_event = _followed(cohort, grid, which)
        logs = (log_odds_of(as_they_are(cohort, which).scores[:, 0]) - question.centres[place]).clip(-_REACH, _REACH)
        ratios = np.exp(question.slopes[place] * logs)
        for power in range(3):
            at_risk[place, :bands, power] = time_at_risk(grid, entry, exit_, ratios * logs**power)[:bands]
        events[place] = logs[is_event & (exit_ <= grid.edges[bands])].sum()
    return SlopeSums(at_risk, events)
