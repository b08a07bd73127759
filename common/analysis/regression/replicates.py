"""Many fits of one regression, side by side in each exchange: from blurred scores, and the main fit's information."""

import math
from dataclasses import dataclass, field

import numpy as np

from common.analysis.estimates import Penalty
from common.analysis.regression.optimum import Optimum, Problem
from common.analysis.regression.shrinkage import Quadratic
from common.errors import NoFit
from common.protocol.questions.imputation import LastPass
from common.protocol.questions.resampling import REFIT_BLUR, Refits, Replicates
from common.values import Array

_MOST_STEPS, _MEMORY, _INNER_STEPS = 15, 4, 60
_MOST_COEFFICIENTS = 10**7


def _extrapolated(targets: list[Array], moves: list[Array]) -> Array:
    """Anderson's mix of the last few targets, whose moves come nearest to cancelling. The blur is not chased."""
    if len(moves) == 1:
        return targets[0]
    changes, shifts = (np.stack([some[-1] - one for one in some[:-1]], axis=1) for some in (moves, targets))
    products = changes @ changes.swapaxes(1, 2)
    products += (3 * moves[0].shape[1] * REFIT_BLUR**2 + 1e-4 * products) * np.eye(len(moves) - 1)
    shares = np.linalg.solve(products, changes @ moves[-1][..., None])
    return np.asarray(targets[-1] - (shares * shifts).sum(axis=1))


@dataclass
class Refitter:
    problem: Problem
    name: str
    resampled: bool
    last: LastPass | None = None
    _turns: int = field(default=0, init=False)

    def fit(self, main: Optimum, penalty: Penalty, starts: Array, strengths: Array) -> tuple[Array, Array]:
        """From starts [samples, folds, strengths, ...] with strengths that broadcast to the first three.

        Returns the fits, and whether each has converged.
        """
        if starts.size > _MOST_COEFFICIENTS:
            raise NoFit(
                f"Tuning in each bootstrap sample would fit over {_MOST_COEFFICIENTS:,} coefficients at once. Give "
                "model.strength, or lower `bootstrap`."
            )
        federation, (folds, size) = self.problem.task.federation, (starts.shape[1], main.beta.size)
        root, share = np.linalg.inv(main.whitening), 1 - 1 / folds or 1
        each = np.broadcast_to(strengths, starts.shape[:3]).reshape(-1, 1)
        lasso, ridge = each * penalty.lasso_share, each * (1 - penalty.lasso_share)
        quadratic = None
        if penalty.strength:
            own = np.diag(self.problem.on_slopes(penalty.ridge))
            quadratic = Quadratic(share * (root.T @ root - own), self.problem.on_slopes(1) > 0)
        points, targets, moves = starts.reshape(-1, size), list[Array](), list[Array]()
        for step in range(_MOST_STEPS):
            self._turns += 1
            federation.exchange.progress(self.name, step, _MOST_STEPS)
            question = Refits(
                turn=f"{self.name} {self._turns}",
                of=Replicates(
                    design=self.problem.design,
                    baseline=self.problem.baseline,
                    points=points.reshape(starts.shape),
                    resampled=self.resampled,
                ),
                whitening=main.whitening,
                imputed=self.problem.imputed,
                last=self.last,
                firth=main.beta if penalty.name == "firth" else None,
            )
            scores, self.last = federation.total(question).scores.reshape(-1, size), None
            if quadratic:
                target = quadratic.optimum(points, scores @ root, lasso, ridge, _INNER_STEPS)
            else:
                target = points + scores @ main.whitening.T
            targets, moves = [*targets[-_MEMORY:], target], [*moves[-_MEMORY:], (target - points) @ root.T]
            # At the optimum, a move is this exchange's blur less the last one's.
            lengths = np.square(moves[-1]).sum(axis=1) / (2 * REFIT_BLUR**2 * (size + 5 * math.sqrt(2 * size)))
            # A few samples may be left out, but no imputation.
            if step and federation.exceeds(1, np.quantile(lengths, 0.97 if self.resampled or folds > 1 else 1), 1e-4):
                break
            points = _extrapolated(targets, moves)
        return target.reshape(starts.shape), ~federation.exceeding(lengths, 10, 1e-4).reshape(starts.shape[:3])
