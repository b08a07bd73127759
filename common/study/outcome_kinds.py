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
    """In the methods for training, margins and what comes of them are [rows, margins]."""

    classes: tuple[str, ...]
    """What patients are counted by."""

    has_threshold: ClassVar[bool]
    """Whether a patient has one risk, which a threshold, a clinical score and a calibration line can be held to."""
    regression: ClassVar[str] = "glm"
    measures: ClassVar[tuple[str, ...]]
    """Of performance, in the order in which they are shown."""
    headline: ClassVar[tuple[str, ...]]
    """Those that a terminal and a sweep show. The first ranks models."""
    gradient_bits: ClassVar[int] = 0
    """A patient's gradient and hessian lie within 2 to this power."""

    @property
    @abstractmethod
    def margins(self) -> int:
        """How many numbers a model gives for a patient."""

    @property
    @abstractmethod
    def scale(self) -> str:
        """What a margin is."""

    @property
    @abstractmethod
    def ratio(self) -> str | None:
        """What the exponential of a difference in a margin is, if that means anything."""

    @property
    def modelled(self) -> range:
        """The class that each margin stands for. These are also the classes that are judged against the rest."""
        return range(len(self.classes))[-self.margins :]

    @property
    def modelled_names(self) -> tuple[str, ...]:
        return self.classes[-self.margins :]

    @property
    def needed_classes(self) -> range:
        """Those that training patients must have."""
        return self.modelled

    @property
    def judged(self) -> Classes:
        """What predicted risks are held against."""
        raise TypeError("this outcome has no risks")

    def informative(self, counts: Array) -> int:
        """Of patients counted by class, those whose number limits what can be learned."""
        return int(counts[self.modelled].sum())

    def term_prefixes(self) -> list[str]:
        """What comes before the terms of each of a regression's equations."""
        return ["", *(f"{name}: " for name in self.modelled_names[1:])]

    @property
    def equations(self) -> int:
        return len(self.term_prefixes())

    def from_contrasts(self, weights: Array) -> Array:
        """[margins, terms], from a regression's [equations, terms]."""
        return weights

    def contrasts(self, margins: Array) -> Array:
        """The reverse, from [margins, ...]."""
        return margins if self.margins == self.equations else np.asarray(margins[1:] - margins[0])

    def targets(self, truth: Array) -> Array:
        """As the loss takes them."""
        return truth

    @abstractmethod
    def losses(self, margins: Array, targets: Array) -> Array:
        """[rows]"""

    def summed_loss(self, margins: Array, targets: Array) -> float:
        return float(self.losses(margins, targets).sum(dtype=np.float64))

    @abstractmethod
    def gradients(self, margins: Array, targets: Array) -> Array: ...

    @abstractmethod
    def summed_hessian(self, margins: Array, targets: Array) -> Array:
        """[margins, margins]"""

    def curvature(self, counts: Array) -> float:
        """Of the mean loss before training, where that of two even classes is 1."""
        return float(4 * counts[self.modelled].max() / counts.sum())

    def base_margins(self, counts: Array) -> Array:
        """Those of a model that has learned nothing."""
        return np.zeros(self.margins)

    def free_directions(self) -> Array:
        """[margins, directions], orthonormal: the ways to move the margins that change a prediction."""
        return np.eye(self.margins)

    @property
    def step_share(self) -> float:
        """Of each margin's own Newton step, when all the margins move at once."""
        return 1.0

    @abstractmethod
    def tree_gradients(self) -> Callable[..., Array]:
        """A kernel, as outcome_kernels.py describes them."""

    @abstractmethod
    def xgboost_learner(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Stock XGBoost's objective, and the parameters under which its own start adds nothing to the margins."""


class SeparateMargins(OutcomeKind):
    """Each margin has a loss of its own, which goes on as a straight line where it would grow too steep."""

    gradient_bits = 5

    @abstractmethod
    def derivatives(self, margins: Array, targets: Array) -> tuple[Array, Array, Array]:
        """The loss, which is not negative, its gradient and its hessian."""

    def losses(self, margins: Array, targets: Array) -> Array:
        return np.asarray(self.derivatives(margins, targets)[0].sum(axis=1))

    def gradients(self, margins: Array, targets: Array) -> Array:
        return self.derivatives(margins, targets)[1]

    def summed_hessian(self, margins: Array, targets: Array) -> Array:
        return np.diag(self.derivatives(margins, targets)[2].sum(axis=0, dtype=np.float64))

    def tree_gradients(self) -> Callable[..., Array]:
        def kernel(margins: Array, targets: Array, bits: int, packed: Array) -> Array:
            (losses, *both), training = self.derivatives(margins.T, targets), packed.shape[1]
            gradient, hessian = (np.rint(np.ldexp(one[:training].T, bits)).astype(np.int64) for one in both)
            np.add(gradient << 32, hessian, out=packed)
            fixed = np.rint(np.ldexp(losses.clip(0, 1000), LOSS_BITS)).astype(np.int64)
            return np.array([fixed[:training].sum(), fixed[training:].sum()])

        return kernel

    def xgboost_learner(self) -> tuple[dict[str, Any], dict[str, str]]:
        objective = {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}}
        return objective, {"base_score": "0", "num_class": "0", "num_target": str(self.margins)}


class Classes(OutcomeKind):
    headline = ("auc", "auprc", "accuracy", "precision", "recall", "f1")
    scale, ratio = "log-odds", "odds ratio"

    @property
    def needed_classes(self) -> range:
        return range(len(self.classes))

    @property
    def judged(self) -> Classes:
        return self

    def informative(self, counts: Array) -> int:
        return int(counts.sum() - counts.max())

    def targets(self, truth: Array) -> Array:
        """[rows, margins]: whether the patient is of that margin's class."""
        return np.asarray(truth[:, None] == np.array(self.modelled))

    def log_probabilities(self, margins: Array) -> Array:
        """[rows, classes]. A class with no margin has 0."""
        logits = np.zeros((len(self.classes), len(margins)), margins.dtype)
        logits[-self.margins :] = margins.T
        logits -= logits.max(axis=0)
        return np.asarray((logits - np.log(np.exp(logits).sum(axis=0))).T)

    def from_contrasts(self, weights: Array) -> Array:
        """From each later class's log-odds against the first."""
        return np.vstack([np.zeros(weights.shape[1]), weights])[-self.margins :]

    @abstractmethod
    def risks(self, margins: Array) -> Array:
        """[rows, margins]"""

    def gradients(self, margins: Array, targets: Array) -> Array:
        return np.asarray(self.risks(margins) - targets)

    def summed_hessian(self, margins: Array, targets: Array) -> Array:
        fitted = self.risks(margins).astype(np.float64)
        return np.asarray(np.diag(fitted.sum(axis=0)) - fitted.T @ fitted)

    def curvature(self, counts: Array) -> float:
        """4p(1-p)"""
        shares = counts / counts.sum()
        return min(float(2 * (1 - shares @ shares)), 1)

    @abstractmethod
    def longest_gradient(self, risks: Array) -> Array:
        """[rows], from [margins, rows]: the squared length that a patient's least likely outcome would give."""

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


class TwoClasses(Classes):
    """One margin: the log-odds of the last class, which is the event."""

    has_threshold = True
    measures = (
        *("auc", "auprc", "accuracy", "precision", "recall", "f1", "specificity", "npv", "brier"),
        *("observed_expected", "calibration_intercept", "calibration_slope", "ici"),
    )
    margins = 1

    def risks(self, margins: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-np.maximum(margins, -80))))

    def losses(self, margins: Array, targets: Array) -> Array:
        return np.asarray(np.maximum(margins, 0) - targets * margins + np.log1p(np.exp(-np.abs(margins))))[:, 0]

    def base_margins(self, counts: Array) -> Array:
        shares = counts / counts.sum()
        return np.asarray(np.log(shares[1:] / shares[0]))

    def longest_gradient(self, risks: Array) -> Array:
        return np.asarray(np.maximum(risks[0], 1 - risks[0]) ** 2)

    def tree_gradients(self) -> Callable[..., Array]:
        from common.study.outcome_kernels import logistic

        return cast(Callable[..., Array], logistic)

    def xgboost_learner(self) -> tuple[dict[str, Any], dict[str, str]]:
        objective = {"name": "binary:logistic", "reg_loss_param": {"scale_pos_weight": "1"}}
        return objective, {"base_score": "0.5", "num_class": "0"}  # A probability, whose margin is 0.

    def explained_margin(self, predicted: Array) -> Array:
        return np.zeros_like(predicted)

    def likeliest_confusion(self, outcome: Array, scores: Array) -> Array:
        return np.zeros((2, 2), np.int64)

    def class_counts(self, tallies: Sequence[tuple[int, int]]) -> Array:
        return np.array(tallies[0])

    @staticmethod
    def rate_lacks_patients(rate: str, counts: Sequence[int]) -> bool:
        return not counts[rate != "specificity"]


class ManyClasses(Classes):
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

    def losses(self, margins: Array, targets: Array) -> Array:
        return np.asarray(-np.vecdot(targets, self.log_probabilities(margins)))

    def base_margins(self, counts: Array) -> Array:
        """By XGBoost's convention."""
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


def outcome_kind(classes: Sequence[str]) -> Classes:
    return kind_with(len(classes))(tuple(classes))
