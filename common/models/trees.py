"""Boosted trees over binned columns, and their export as a model that stock XGBoost loads."""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from common.settings import MAX_BIN, MAX_DEPTH
from common.study.outcome_kinds import OutcomeKind
from common.values import Array, Floats32, Ints32, Value

COLUMN, BIN, MISSING_LEFT = range(3)
LEAF = -1


def origin_for(low: float, high: float) -> float:
    """A round number to subtract, where float32 would merge values in this span, as it does 20200403 and 20200404."""
    step = float(np.spacing(np.float32(max(abs(low), abs(high)))))
    if high - low >= step * (2**18 if step > 1 else 2**10):
        return 0.0
    return float(round(low, -Decimal(max(high - low, step)).next_minus().adjusted() - 1))


class Bins(Value):
    """Bin b of a column holds cuts[b - 1] <= float32(x) < cuts[b]. Missing values have one more, the last."""

    cuts: tuple[Floats32, ...]

    @model_validator(mode="after")
    def _codes_fit_a_byte(self) -> Self:
        if any(cuts.ndim != 1 or len(cuts) > MAX_BIN - 2 for cuts in self.cuts):
            raise ValueError("too many bins")
        return self

    def widths(self) -> Array:
        """Cells of each column, the missing one included."""
        return np.array([len(cuts) + 2 for cuts in self.cuts], np.int64)


class Trees(Value):
    """Node i has the children 2i + 1 and 2i + 2. A row goes left if its bin is at most the node's."""

    splits: Ints32
    """[trees, nodes, (COLUMN, BIN, MISSING_LEFT)]"""
    values: Floats32
    """[trees, nodes], already scaled by the learning rate"""

    @model_validator(mode="after")
    def _is_a_heap(self) -> Self:
        nodes = self.values.shape[-1]
        if self.values.ndim != 2 or self.splits.shape != (*self.values.shape, 3):
            raise ValueError("splits and values differ in shape")
        if nodes & (nodes + 1) or not 0 < nodes < 2 ** (MAX_DEPTH + 1):
            raise ValueError("not a tree")
        return self

    @classmethod
    def stumps(cls, count: int, depth: int) -> Self:
        nodes = 2 ** (depth + 1) - 1
        return cls(splits=np.full((count, nodes, 3), LEAF, np.int32), values=np.zeros((count, nodes), np.float32))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(**{field: np.concatenate([getattr(part, field) for part in parts]) for field in cls.model_fields})


class Forest(Value):
    """Round by round, a tree for each margin."""

    bins: Bins
    base: Floats32
    """[margins]"""
    trees: Trees
    covers: Floats32
    """[trees, nodes]: sums of hessians, which TreeSHAP weighs the branches by"""
    gains: Floats32

    def to_xgboost(self, kind: OutcomeKind) -> str:
        """Features are positional, since XGBoost refuses some characters in names.

        The starting margins are in the first round's leaves, and `base_score` adds nothing: XGBoost before 3.1 reads
        only one number there, and silently takes 0.5 for a list.
        """
        margins, count, columns = len(self.base), len(self.covers), str(len(self.bins.cuts))
        objective, parameters = kind.xgboost_learner()
        model = {
            "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(count)},
            "iteration_indptr": list(range(0, count + 1, margins)),
            "tree_info": [index % margins for index in range(count)],
            "trees": [self._tree(index, columns) for index in range(count)],
        }
        learner = {
            "attributes": {},
            "feature_names": [],
            "feature_types": [],
            "gradient_booster": {"model": model, "name": "gbtree"},
            "learner_model_param": {"boost_from_average": "0", "num_feature": columns, "num_target": "1", **parameters},
            "objective": objective,
        }
        return json.dumps({"learner": learner, "version": [3, 2, 0]}, separators=(",", ":"))

    def _tree(self, index: int, columns: str) -> dict[str, Any]:
        start = self.base[index] if index < len(self.base) else 0
        splits, values = self.trees.splits[index].tolist(), (self.trees.values[index] + start).tolist()
        nodes, parents, left, conditions = [0], [2**31 - 1], [], []
        for place, node in enumerate(nodes):  # The list grows as children are reached.
            column, last_bin, _ = splits[node]
            if column == LEAF:
                left.append(-1)
                conditions.append(values[node])
            else:
                left.append(len(nodes))
                nodes += [2 * node + 1, 2 * node + 2]
                parents += [place, place]
                cuts = self.bins.cuts[column]
                conditions.append(float(cuts[last_bin] if last_bin < len(cuts) else np.finfo(np.float32).max))
        return {
            "base_weights": [values[node] for node in nodes],
            **{key: [] for key in ("categories", "categories_nodes", "categories_segments", "categories_sizes")},
            "default_left": [int(splits[node][MISSING_LEFT] == 1) for node in nodes],
            "id": index,
            "left_children": left,
            "loss_changes": self.gains[index, nodes].tolist(),
            "parents": parents,
            "right_children": [child + 1 if child > 0 else -1 for child in left],
            "split_conditions": conditions,
            "split_indices": [max(splits[node][COLUMN], 0) for node in nodes],
            "split_type": [0] * len(nodes),
            "sum_hessian": self.covers[index, nodes].tolist(),
            "tree_param": {
                "num_deleted": "0",
                "num_feature": columns,
                "num_nodes": str(len(nodes)),
                "size_leaf_vector": "1",
            },
        }


def gradient_format(patients: int) -> tuple[int, bool]:
    """The bits after the point for this many pooled patients, and whether a cell's two sums share one lane."""
    bits = ((2**31 - 1) // patients).bit_length() - 1
    return (min(bits, 24), True) if bits >= 15 else (19, False)
