"""XGBoost on pooled gradient and hessian histograms (Nan et al., 3.2): one exchange for each level of a round."""

from typing import NamedTuple

import numpy as np

from common.analysis.boosting.splits import split_level
from common.analysis.fitting import Fitted, Stopping, Task
from common.analysis.quantiles import column_cells
from common.models.columns import columns_of
from common.models.predictors import TreeModel
from common.models.trees import LOSS_BITS, Bins, Forest, Trees, gradient_format
from common.protocol.questions.training import TRAINING, Boosting, Histograms, HistogramSums
from common.settings import MAX_BIN, BoostSettings
from common.values import Array, Floats32, Value
from server.results import Loss


class Round(NamedTuple):
    trees: Trees
    covers: Array
    gains: Array


class State(Value):
    bins: Bins
    rounds: tuple[tuple[Trees, Floats32, Floats32], ...] = ()
    losses: tuple[Loss, ...] = ()
    stopping: Stopping = Stopping()


def find_bins(task: Task, max_bin: int) -> Bins:
    """A code is one byte, and missing values take one of its 256."""
    every, max_bin = columns_of(task.federation.plan.study.features), min(max_bin, MAX_BIN - 1)
    numeric = [place for place in task.columns if every[place].numeric]
    cells = column_cells(task.federation, ("train",), numeric, task.prepared.spread.deviation > 0, max_bin)
    min_cell = task.federation.plan.settings.min_cell
    return Bins(
        cuts=tuple(cells[place].cuts(max_bin, min_cell) if place in cells else [1] for place in task.columns),
        origins=tuple(cells[place].origin if place in cells else 0 for place in task.columns),
    )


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
    return Round(trees, hessian.astype(np.float32), gains)


def fit(task: Task, settings: BoostSettings) -> Fitted:
    federation, base, patience = task.federation, task.prepared.base_margins(), task.patience(settings.early_stopping)
    state = task.checkpoint.get(task.state_name, State) or State(bins=find_bins(task, settings.max_bin))
    bins, widths, stopping = state.bins, state.bins.widths(), state.stopping
    rounds, losses = [Round(*saved) for saved in state.rounds], list(state.losses)
    none = Trees.stumps(0, settings.max_depth)
    roots = np.array([(tree, 0) for tree in range(len(base))], np.int32)

    def so_far() -> Boosting:
        return Boosting(
            columns=task.columns,
            bins=bins,
            base=base,
            trees=Trees.joined([none, *(done.trees for done in rounds)]),
            patients=task.prepared.patients,
            subsample=settings.subsample,
        )

    def saved() -> State:
        return State(bins=bins, rounds=tuple(rounds), losses=tuple(losses), stopping=stopping)

    with federation.sharing(TRAINING, so_far):
        for round_ in range(len(rounds), settings.trees + 1):
            last = round_ == settings.trees  # Only its loss is wanted.
            question = Histograms(
                round=round_,
                level=0,
                trees=rounds[-1].trees if rounds else none,
                columns=sample_columns(len(widths), settings.colsample_bytree, federation.plan.settings.seed, round_),
                wanted=roots[: 0 if last else None],
            )
            sums = federation.total(question)
            losses.append(task.mean_loss(np.ldexp(sums.losses, -LOSS_BITS).tolist()))
            stopping = stopping.after(round_, losses[-1], patience)
            if last or stopping.is_due(round_, patience):
                break
            rounds.append(grow(task, settings, widths, question, sums))
            federation.progress(task.name, round_, settings.trees)
            task.checkpoint.note(task.state_name, saved)
    trees, covers, gains = zip(*rounds[: stopping.best], strict=True)
    forest = Forest(
        bins=bins, base=base, trees=Trees.joined(trees), covers=np.concatenate(covers), gains=np.concatenate(gains)
    )
    model, notes = TreeModel(columns=task.columns, forest=forest), task.stopping_notes(settings.early_stopping)
    return Fitted(model=model, rounds=stopping.best, losses=tuple(losses), notes=notes)
