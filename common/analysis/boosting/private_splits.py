"""Drawing splits for private trees: at random, leaning on what the noisy sums have already shown, which is free."""

from collections.abc import Sequence

import numpy as np

from common.analysis.federation import SLACK, Federation
from common.draws import uniforms
from common.errors import NoFit
from common.models.design import Design, Term
from common.models.trees import COLUMN, Bins, Trees, origin_for
from common.settings import MAX_BIN
from common.study import Study
from common.study.features import LARGEST_NUMBER
from common.values import Array

_SURVEY_BINS = 16
_NUMBER_WEIGHT = 3  # A number has a curve to learn, and a flag only a step.
_WIDE_STUDY = 200  # columns. Favouring some costs accuracy where the budget can cover them all.
_MOST_EVIDENCE = 20


def declared_bins(study: Study, places: Sequence[int], max_bin: int) -> tuple[Design, Bins]:
    """Even bins over each number's declared range, so that no split point depends on a patient."""
    every = study.columns
    features = [study.features[every[place].feature] for place in places]
    if unbounded := [feature for feature in features if feature.kind == "number" and not feature.range]:
        names = ", ".join(dict.fromkeys(feature.variable or feature.name for feature in unbounded))
        counts = " (for the `count` of a series, `max_count` under `time_series`)" if study.time_series else ""
        raise NoFit(
            f"private_trees takes its split points from declared ranges, and the study {study.name} gives none for: "
            f"{names}. Give each a `range: [low, high]`{counts}, from clinical knowledge and not from the data."
        )
    count = min(max_bin, MAX_BIN - 1)
    cuts, origins = zip(*(_even_cuts(feature.range, count) for feature in features), strict=True)
    return Design.unscaled([every[place] for place in places], origins), Bins(cuts=cuts)


def _even_cuts(span: tuple[float, float] | None, count: int) -> tuple[Array, float]:
    """With their origin. A flag or a level has no range, and one cut."""
    if span is None:
        return np.ones(1, np.float32), 0.0
    low, high = np.clip(span, -LARGEST_NUMBER, LARGEST_NUMBER).tolist()
    origin = origin_for(low, high)
    return np.unique(np.linspace(low - origin, high - origin, count + 1)[1:-1].astype(np.float32)), origin


def _group(cuts: Array) -> int:
    return len(cuts) // _SURVEY_BINS + 1


def survey_bins(bins: Bins) -> Bins:
    """Neighbouring bins are counted together, so that their patients stand out from the noise."""
    return Bins(cuts=tuple(cuts[_group(cuts) - 1 :: _group(cuts)] for cuts in bins.cuts))


def _split_weights(cuts: Array, counts: Array, deviation: float) -> Array:
    """[(missing right, missing left), bins]: more where patients are, and where a split would part them."""
    shares = np.maximum(counts - 1.5 * deviation, 0) + 0.5 * deviation / (len(counts) - 1)
    shares /= shares.sum()
    coarse = np.arange(len(cuts) + 1) // _group(cuts)
    present, missing = shares[coarse] / np.bincount(coarse)[coarse], shares[-1]
    # The split after the last bin parts the present from the missing.
    near = np.append(np.sqrt(present[:-1] * present[1:]) + 0.1 * (present[:-1] + present[1:]), missing / 2)
    left = np.cumsum(present) + np.array([[0], [missing]])
    weights = near / near.sum() * np.sqrt(np.maximum(left * (1 - left), 0))
    weights[1, -1] = 0
    return np.asarray(weights)


def node_sums(leaves: Array) -> Array:
    """From [trees, leaves, ...] to [trees, nodes, ...], each node the sum of its two children."""
    levels = [leaves]
    while levels[0].shape[1] > 1:
        levels.insert(0, levels[0][:, 0::2] + levels[0][:, 1::2])
    return np.concatenate(levels, axis=1)


class SplitChooser:
    def __init__(self, columns: Sequence[Term], bins: Bins, counts: Array, deviation: float, margins: int) -> None:
        """`counts` are the survey's, and `deviation` is that of their noise."""
        by_column = np.split(counts, np.cumsum(survey_bins(bins).widths())[:-1])
        siblings = np.bincount([column.feature for column in columns])
        splits, weights = [], []
        for place, (column, cuts, own) in enumerate(zip(columns, bins.cuts, by_column, strict=True)):
            # The two columns of a category with two levels make the same split.
            weight = _NUMBER_WEIGHT if column.numeric else 0.5 if siblings[column.feature] == 2 else 1
            weights.append(weight * _split_weights(cuts, own, deviation).ravel())
            splits += [(place, last, missing_left) for missing_left in (0, 1) for last in range(len(cuts) + 1)]
        self._splits, self._weights = np.array(splits, np.int32), np.concatenate(weights)
        self._contrast, self._variance = np.zeros((len(columns), margins)), np.full(len(columns), 1e-9)

    def draw(self, count: int, depth: int, federation: Federation, done: int) -> Trees:
        evidence = np.minimum(np.square(self._contrast).mean(axis=1) / self._variance, _MOST_EVIDENCE)
        favour = 1 + evidence * min(len(evidence) / _WIDE_STUDY, 1) ** 2
        chance = self._weights * favour[self._splits[:, COLUMN]]
        shapes, inner = Trees.stumps(count, depth), 2**depth - 1
        ends, drawn = (
            np.cumsum(chance)[:-1] / chance.sum(),
            uniforms(count * inner, "splits", federation.settings.seed, done),
        )
        places = federation.within(*(np.searchsorted(ends, drawn + shift, "right") for shift in (0, -SLACK, SLACK)))
        shapes.splits[:, :inner] = self._splits[places.reshape(count, inner)]
        return shapes

    def learn(self, shapes: Trees, gradient: Array, hessian: Array, deviation: float) -> None:
        """Add up each column's left-against-right contrasts, in which noise cancels and an effect does not.

        `gradient` and `hessian` are [shapes, leaves, margins], and `deviation` is that of their noise.
        """
        g, h = node_sums(gradient) / deviation, node_sums(hessian).mean(axis=2)
        leaves, inner = node_sums(np.ones(gradient.shape[:2]))[:, 1::2], gradient.shape[1] - 1
        left = h[:, 1::2] / h[:, :inner]
        contrast = g[:, 1::2] * (1 - left)[..., None] - g[:, 2::2] * left[..., None]
        variance = leaves * (left**2 + (1 - left) ** 2)
        worth = 4 * left * (1 - left) * h[:, :inner] / h[:, :1] / variance  # an effect's size over the noise's
        columns = shapes.splits[:, :inner, COLUMN]
        np.add.at(self._contrast, columns, contrast * worth[..., None])
        np.add.at(self._variance, columns, variance * worth**2)
