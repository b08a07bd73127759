"""XGBoost on pooled gradient and hessian histograms (Nan et al., 3.2): one exchange for each level of a round."""

from functools import partial

import numpy as np

from common.analysis.boosting.ensemble import Ensemble, Round
from common.analysis.boosting.splits import split_level
from common.analysis.fitting import Fitted, Loss, Stopping, Task
from common.analysis.quantiles import column_cells
from common.models.design import Design
from common.models.trees import Bins, Trees, gradient_format
from common.protocol.questions.training import TRAINING, Histograms, HistogramSums
from common.settings import MAX_BIN, BoostSettings
from common.values import Array, Value


class Boosted(Value):
    """What a round's histograms come to."""

    loss: Loss
    """Before the round"""
    grown: Round | None
    """None once training has stopped"""


def find_bins(task: Task, max_bin: int) -> tuple[Design, Bins]:
    """A code is one byte, and missing values take one of its 256."""
    every, max_bin = task.study.columns, min(max_bin, MAX_BIN - 1)
    numeric = [place for place in task.columns if every[place].numeric]
    cells = column_cells(task.federation, ("train",), numeric, task.prepared.spread.deviation > 0, max_bin)
    cuts = (cells[place].cuts(max_bin, task.settings.min_cell) if place in cells else [1] for place in task.columns)
    origins = [cells[place].origin if place in cells else 0 for place in task.columns]
    return Design.unscaled([every[place] for place in task.columns], origins), Bins(cuts=tuple(cuts))


def sample_columns(count: int, share: float, seed: int, round_: int) -> Array:
    if share == 1:
        return np.arange(count, dtype=np.int32)
    chosen = np.random.default_rng([seed, round_]).permutation(count)[: max(int(share * count), 1)]
    return np.sort(chosen).astype(np.int32)


def grow(task: Task, settings: BoostSettings, widths: Array, question: Histograms, sums: HistogramSums) -> Round:
    """From the roots' histograms to a round's finished trees."""
    trees, wanted, columns = Trees.stumps(len(question.wanted), settings.max_depth), question.wanted, question.columns
    totals, gains = np.zeros((*trees.values.shape, 2)), np.zeros_like(trees.values)
    ends, (bits, _) = np.cumsum(widths[columns]), gradient_format(task.prepared.patients)
    bits -= task.study.kind.gradient_bits
    rules = np.array([settings.reg_lambda, settings.min_child_weight, settings.gamma])
    parents = sums.cells.reshape(len(wanted), -1)
    for level in range(settings.max_depth):
        if level:
            question = question.model_copy(update={"level": level, "trees": trees, "wanted": wanted})
            sums = task.federation.total(question)
        kept = np.empty((2 * len(wanted), parents.shape[1]), np.int64)
        wanted = split_level(sums.cells, wanted, parents, kept, columns, ends, bits, rules, trees.splits, totals, gains)
        parents = kept
        if not len(wanted):
            break
    gradient, hessian = totals[..., 0], totals[..., 1]
    weighty = (hessian >= settings.min_child_weight) & (hessian > 0)
    np.divide(-settings.eta * gradient, hessian + settings.reg_lambda, out=trees.values, where=weighty)
    return Round(trees=trees, covers=hessian, gains=gains)


def fit(task: Task, settings: BoostSettings) -> Fitted:
    federation, patience = task.federation, task.patience(settings.early_stopping)
    ensemble = Ensemble(*find_bins(task, settings.max_bin), task.base_margins, settings.max_depth)
    widths, stopping, losses = ensemble.bins.widths(), Stopping(), []
    roots = np.array([(tree, 0) for tree in range(len(ensemble.base))], np.int32)

    def boost(round_: int) -> Boosted:
        last = round_ == settings.trees  # Only its loss is wanted.
        question = Histograms(
            round=round_,
            level=0,
            trees=ensemble.last,
            columns=sample_columns(len(widths), settings.colsample_bytree, task.settings.seed, round_),
            wanted=roots[: 0 if last else None],
        )
        sums = federation.total(question)
        loss = task.mean_loss(*sums.losses)
        stops = last or stopping.after(round_, loss, patience).is_due(round_, patience)
        return Boosted(loss=loss, grown=None if stops else grow(task, settings, widths, question, sums))

    with federation.sharing(TRAINING, partial(ensemble.so_far, task.prepared.patients, settings.subsample)):
        for round_ in range(settings.trees + 1):
            boosted = federation.exchange.condensed(Boosted, partial(boost, round_))
            losses.append(boosted.loss)
            stopping = stopping.after(round_, boosted.loss, patience)
            if boosted.grown is None:
                break
            ensemble.rounds.append(boosted.grown)
            task.progress(round_, settings.trees)
    notes = task.stopping_notes(settings.early_stopping)
    return Fitted(model=ensemble.model(stopping.best), rounds=stopping.best, losses=tuple(losses), notes=notes)
