"""The trees that boosting has grown so far, as hospitals are told them and as a model."""

from dataclasses import dataclass, field

import numpy as np

from common.models.design import Design
from common.models.predictors import TreeModel
from common.models.trees import Bins, Forest, Trees
from common.protocol.questions.training import Boosting
from common.values import Array, Floats32, Value


class Round(Value):
    trees: Trees
    covers: Floats32
    gains: Floats32


@dataclass
class Ensemble:
    design: Design
    bins: Bins
    base: Array
    depth: int
    rounds: list[Round] = field(default_factory=list)

    @property
    def last(self) -> Trees:
        return self.rounds[-1].trees if self.rounds else Trees.stumps(0, self.depth)

    def so_far(self, patients: int = 1, subsample: float = 1) -> Boosting:
        trees = Trees.joined([Trees.stumps(0, self.depth), *(one.trees for one in self.rounds)])
        return Boosting(
            design=self.design, bins=self.bins, base=self.base, trees=trees, patients=patients, subsample=subsample
        )

    def model(self, rounds: int) -> TreeModel:
        kept = self.rounds[:rounds]
        forest = Forest(
            bins=self.bins,
            base=self.base,
            trees=Trees.joined([one.trees for one in kept]),
            covers=np.concatenate([one.covers for one in kept]),
            gains=np.concatenate([one.gains for one in kept]),
        )
        return TreeModel(design=self.design, forest=forest)
