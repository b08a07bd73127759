"""The kinds of outcome: each one's margins, loss, gradients, predictions and measures.

All that differs between kinds is here, or in a file named `outcome_*` beside the code that needs it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from common.values import Array

LOSS_BITS = 24
"""A summed loss travels in multiples of 2^-24."""


@dataclass(frozen=True)
class OutcomeKind(ABC):
    classes: tuple[str, ...]

    has_threshold: ClassVar[bool]
    """Whether a patient has one risk, which a threshold, a clinical score and a calibration line can be held to."""
    measures: ClassVar[tuple[str, ...]]
    """Of performance, in the order in which they are shown."""

    @property
    @abstractmethod
    def margins(self) -> int:
        """How many numbers a model gives for a patient."""

    @property
    def modelled(self) -> range:
        """The class that each margin stands for. These are also the classes that are judged against the rest."""
        return range(len(self.classes))[-self.margins :]

    @property
    def modelled_names(self) -> tuple[str, ...]:
        return self.classes[-self.margins :]

    def targets(self, outcome: Array) -> Array:
        """[rows, margins]: whether the patient is of that margin's class."""
        return np.asarray(outcome[:, None] == np.array(self.modelled))

    def log_probabilities(self, margins: Array) -> Array:
        """[rows, classes]. A class with no margin has 0."""
        logits = np.zeros((len(self.classes), len(margins)), margins.dtype)
        logits[-self.margins :] = margins.T
        logits -= logits.max(axis=0)
        return np.asarray((logits - np.log(np.exp(logits).sum(axis=0))).T)

    def from_contrasts(self, weights: Array) -> Array:
        """[margins, terms], from each later class's log-odds against the first."""
        return np.vstack([np.zeros(weights.shape[1]), weights])[-self.margins :]

    def contrasts(self, margins: Array) -> Array:
        """The reverse, from [margins, ...]."""
        return margins if self.margins < len(self.classes) else np.asarray(margins[1:] - margins[0])

    @abstractmethod
    def risks(self, margins: Array) -> Array:
        """[rows, margins]. Less the targets, this is the loss's gradient."""

    @abstractmethod
    def summed_loss(self, margins: Array, targets: Array) -> float: ...

    @abstractmethod
    def base_margins(self, counts: Array) -> Array:
        """The margins that predict these counts' shares, by XGBoost's convention."""

    @abstractmethod
    def free_directions(self) -> Array:
        """[margins, directions], orthonormal: the ways to move the margins that change a prediction."""

    @property
    @abstractmethod
    def step_share(self) -> float:
        """Of each margin's own Newton step, when all the margins move at once."""

    @abstractmethod
    def longest_gradient(self, risks: Array) -> Array:
        """[rows], from [margins, rows]: the squared length that a patient's least likely outcome would give."""

    @abstractmethod
    def tree_gradients(self) -> Callable[..., Array]:
        """A kernel of outcome_kernels.py."""

    @abstractmethod
    def xgboost_learner(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Stock XGBoost's objective, and the parameters under which its own start adds nothing to the margins."""

    @abstractmethod
    def term_prefixes(self) -> list[str]:
        """What comes before a regression's terms, for each class but the first."""

    @abstractmethod
    def explained_margin(self, predicted: Array) -> Array:
        """For each patient, the margin whose SHAP values give the reasons for the predicted class."""

    def predicted(self, probabilities: Array, threshold: float | None) -> Array:
        if threshold is None:
            return np.asarray(probabilities.argmax(axis=1))
        return np.asarray(probabilities[:, -1] >= probabilities.dtype.type(threshold)).astype(np.intp)

    @abstractmethod
    def likeliest_confusion(self, outcome: Array, scores: Array) -> Array:
        """[true class, likeliest class]. Zeros where a threshold decides instead."""

    @abstractmethod
    def class_counts(self, tallies: Sequence[tuple[int, int]]) -> Array:
        """From the others and the events of each modelled class."""

    @staticmethod
    @abstractmethod
    def rate_lacks_patients(rate: str, counts: Sequence[int]) -> bool:
        """Whether the recall, F1 or specificity cannot be estimated from patients with these class counts."""


class TwoClasses(OutcomeKind):
    """One margin: the log-odds of the last class, which is the event."""

    has_threshold = True
    measures = (
        *("auc", "auprc", "accuracy", "precision", "recall", "f1", "specificity", "npv", "brier"),
        *("observed_expected", "calibration_intercept", "calibration_slope"),
    )
    margins = 1
    step_share = 1.0

    def risks(self, margins: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-np.maximum(margins, -80))))

    def summed_loss(self, margins: Array, targets: Array) -> float:
        losses = np.maximum(margins, 0) - targets * margins + np.log1p(np.exp(-np.abs(margins)))
        return float(losses.sum(dtype=np.float64))

    def base_margins(self, counts: Array) -> Array:
        shares = counts / counts.sum()
        return np.asarray(np.log(shares[1:] / shares[0]))

    def free_directions(self) -> Array:
        return np.ones((1, 1))

    def longest_gradient(self, risks: Array) -> Array:
        return np.asarray(np.maximum(risks[0], 1 - risks[0]) ** 2)

    def tree_gradients(self) -> Callable[..., Array]:
        from common.study.outcome_kernels import logistic

        return cast(Callable[..., Array], logistic)

    def xgboost_learner(self) -> tuple[dict[str, Any], dict[str, str]]:
        objective = {"name": "binary:logistic", "reg_loss_param": {"scale_pos_weight": "1"}}
        return objective, {"base_score": "0.5", "num_class": "0"}  # A probability, whose margin is 0.

    def term_prefixes(self) -> list[str]:
        return [""]

    def explained_margin(self, predicted: Array) -> Array:
        return np.zeros_like(predicted)

    def likeliest_confusion(self, outcome: Array, scores: Array) -> Array:
        return np.zeros((2, 2), np.int64)

    def class_counts(self, tallies: Sequence[tuple[int, int]]) -> Array:
        return np.array(tallies[0])

    @staticmethod
    def rate_lacks_patients(rate: str, counts: Sequence[int]) -> bool:
        return not counts[rate != "specificity"]


class ManyClasses(OutcomeKind):
    """A softmax margin for each of three classes or more."""

    has_threshold = False
    measures = ("auc", "auprc", "accuracy", "precision", "recall", "f1", "brier")

    @property
    def margins(self) -> int:
        return len(self.classes)

    @property
    def step_share(self) -> float:
        return (self.margins - 1) / self.margins

    def risks(self, margins: Array) -> Array:
        return np.asarray(np.exp(self.log_probabilities(margins)))

    def summed_loss(self, margins: Array, targets: Array) -> float:
        return float((-targets * self.log_probabilities(margins)).sum(dtype=np.float64))

    def base_margins(self, counts: Array) -> Array:
        logs = np.log(counts / counts.sum() + 1e-6)
        return np.asarray(logs - logs.mean())

    def free_directions(self) -> Array:
        """Adding the same to every margin changes nothing. These are Helmert's contrasts."""
        earlier = np.arange(1, self.margins)
        contrasts = np.tri(self.margins - 1, self.margins).T - np.eye(self.margins)[:, 1:] * earlier
        return np.asarray(contrasts / np.sqrt(earlier * (earlier + 1)))

    def longest_gradient(self, risks: Array) -> Array:
        return np.asarray(np.square(risks).sum(axis=0) + 1 - 2 * risks.min(axis=0))

    def tree_gradients(self) -> Callable[..., Array]:
        from common.study.outcome_kernels import softmax

        return cast(Callable[..., Array], softmax)

    def xgboost_learner(self) -> tuple[dict[str, Any], dict[str, str]]:
        count = {"num_class": str(self.margins)}
        return {"name": "multi:softprob", "softmax_multiclass_param": count}, {"base_score": "0", **count}

    def term_prefixes(self) -> list[str]:
        return [f"{name}: " for name in self.classes[1:]]

    def explained_margin(self, predicted: Array) -> Array:
        return predicted

    def likeliest_confusion(self, outcome: Array, scores: Array) -> Array:
        cells = outcome.astype(np.intp) * self.margins + scores.argmax(axis=1)
        return np.bincount(cells, minlength=self.margins**2).reshape(self.margins, -1)

    def class_counts(self, tallies: Sequence[tuple[int, int]]) -> Array:
        return np.array([events for _, events in tallies])

    @staticmethod
    def rate_lacks_patients(rate: str, counts: Sequence[int]) -> bool:
        return False  # It is a mean over the classes that have it.


def kind_with(classes: int) -> type[TwoClasses | ManyClasses]:
    return TwoClasses if classes == 2 else ManyClasses


def outcome_kind(classes: Sequence[str]) -> OutcomeKind:
    return kind_with(len(classes))(tuple(classes))
