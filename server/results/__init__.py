"""results.json: all that a run publishes. `None` is a value that cannot be estimated, or that `min_cell` hides."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from common import formats
from common.analysis.evaluation.measurement import Difference
from common.analysis.fitting import Loss, Privacy
from common.analysis.intervals import Interval
from common.models.design import Shape
from common.parts import Part
from common.protocol.plan import Role
from common.settings import Link, Settings
from common.study.outcome_kinds import OutcomeKind, kind_with, outcome_kind
from common.study.outcome_numbers import NumberOutcome
from common.study.outcome_survival import Survival
from common.values import Array, Value
from server.results.description import BetweenHospitals, Capacity
from server.results.regression import Band, Bootstrap, Coefficient, Regression, Updating

RESULTS_FILE = "results.json"
_AT_THRESHOLD = ("accuracy", "precision", "recall", "f1", "specificity", "npv")


class Curve(Value):
    """Patients by band of one score, from low to high. No band holds a count below `min_cell`, other than 0."""

    cuts: tuple[float, ...]
    """Between the bands: a score at a cut belongs above it."""
    others: tuple[int, ...]
    events: tuple[int, ...]
    mean_score: tuple[float, ...]

    def _above(self) -> tuple[Array, Array]:
        """False and true positives, from the highest band down."""
        return np.cumsum(self.others[::-1]), np.cumsum(self.events[::-1])

    def roc(self) -> tuple[Array, Array]:
        """False and true positive rates."""
        false, true = self._above()
        return np.append(0, false / false[-1]), np.append(0, true / true[-1])

    def precision_recall(self) -> tuple[Array, Array]:
        """Recall and precision."""
        false, true = self._above()
        return true / true[-1], true / (true + false)

    def net_benefit(self) -> tuple[Array, Array, Array]:
        """Thresholds, and there the net benefit of the model and of treating everyone (Vickers and Elkin, 2006)."""
        false, true = (counts[::-1] / (sum(self.others) + sum(self.events)) for counts in self._above())
        cuts = np.array(self.cuts)
        usable = cuts < 1
        odds = cuts[usable] / (1 - cuts[usable])
        return cuts[usable], true[1:][usable] - false[1:][usable] * odds, true[0] - false[0] * odds

    def calibration(self, groups: int = 10) -> tuple[Array, Array, Array]:
        """Mean predicted probability, events and patients, in up to `groups` groups of about equal size."""
        sizes = np.add(self.others, self.events)
        group = np.unique((np.cumsum(sizes) - sizes / 2) * groups // sizes.sum(), return_inverse=True)[1]
        patients = np.bincount(group, sizes)
        return np.bincount(group, sizes * self.mean_score) / patients, np.bincount(group, self.events), patients


class Rates(Value):
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None


class ClassPerformance(Rates):
    """One class against the rest."""

    auc: float | None = None
    auc_interval: Interval | None = None
    auprc: float | None = None
    observed_expected: float | None = None
    observed_expected_interval: Interval | None = None
    curve: Curve | None = None
    calibration: Band | None = None
    """The observed share, smoothed, against the predicted risk. None where the patients or the risks are too few."""


class Performance(Rates):
    """With two classes, of the event. With more, AUC, AUPRC and the three rates are macro means.

    A mean of a rate, macro or weighted, is over the classes for which that rate can be estimated.
    """

    n: int | None
    classes: tuple[int, ...] | None = None
    hidden: bool = False
    """Whether anything here is withheld for `min_cell`."""
    auc: float | None = None
    auprc: float | None = None
    accuracy: float | None = None
    specificity: float | None = None
    npv: float | None = None
    brier: float | None = None
    observed_expected: float | None = None
    calibration_intercept: float | None = None
    calibration_slope: float | None = None
    ici: float | None = None
    """The mean distance between the smooth calibration curve and the predicted risks."""
    c_index: float | None = None
    uno_c: float | None = None
    hazard_slope: float | None = None
    """For a time to an event. All else is then at a horizon, and `classes` are estimates that allow for censoring."""
    r2: float | None = None
    rmse: float | None = None
    mae: float | None = None
    coverage: float | None = None
    agreement: Band | None = None
    """For a number: the share inside the prediction interval, and the mean outcome in bands of the prediction.

    Its calibration intercept is the mean outcome less the mean prediction.
    """
    intervals: dict[str, Interval] = Field(default_factory=dict)
    """By the name of the measure."""
    at_least: dict[str, float] = Field(default_factory=dict)
    """Lower bounds for a recall, specificity or coverage that is hidden."""
    confusion: tuple[tuple[int, ...], ...] | None = None
    """[true class, predicted class]"""
    by_class: dict[str, ClassPerformance] = Field(default_factory=dict)
    """With two classes, only the event."""
    weighted: Rates | None = None

    def lacks_patients_for(self, measure: str) -> bool:
        """Whether the published class counts alone show that it cannot be estimated."""
        if self.classes is None or all(self.classes):
            return False
        if measure in ("recall", "f1", "specificity"):
            return kind_with(len(self.classes)).rate_lacks_patients(measure, self.classes)
        return measure not in (*_AT_THRESHOLD, "brier")

    def hides(self, measure: str) -> bool:
        """Whether this measure, if it is None here or for a class, is withheld rather than not estimable."""
        if not self.hidden or self.lacks_patients_for(measure):
            return False
        # Where the patients were judged, only what follows from the threshold is withheld, and perhaps not the rates.
        judged = bool(self.by_class) or self.auc is not None
        return not judged or (measure in _AT_THRESHOLD and self.weighted is None)


class Matched(Value):
    """The share of patients without the event who are called low risk, when the model is as sensitive as the score."""

    part: Part
    sensitivity: float | None
    score_specificity: float | None
    model_specificity: float | None
    rounded: bool
    """Whether these are lower bounds, from errors rounded up to a multiple of `min_cell`."""


class Timing(Value):
    train_s: float = 0.0
    after_training_s: float = 0.0
    """Evaluation, SHAP and the report."""
    total_s: float = 0.0


class Traffic(Value):
    """Questions and answers as packed, without Flower's, gRPC's and TLS's framing."""

    round_trips: int = 0
    bytes_up: int = 0
    bytes_down: int = 0


class Cost(NamedTuple):
    seconds: float = 0.0
    traffic: Traffic = Traffic()


class Comparison(Value):
    kind: Literal["model", "score", "local", "baseline", "saved"]
    threshold: float | None
    metrics: dict[Part, Performance]
    versus: dict[Part, dict[str, Difference]]
    """By part, and then by class."""
    matched: Matched | None = None
    train_s: float | None = None
    traffic: Traffic | None = None
    losses: tuple[Loss, ...] = ()


class RandomEffects(Value):
    """A DerSimonian-Laird random-effects mean, of logit AUC or of log observed over expected."""

    estimate: float
    interval: Interval
    tau2: float
    i2: float
    hospitals: int


class ByHospital(Value):
    part: Part
    hospitals: dict[str, Performance]
    auc: dict[str, RandomEffects]
    observed_expected: dict[str, RandomEffects]
    """Both by class."""
    others: dict[str, RandomEffects] = Field(default_factory=dict)
    """By measure, for a time to an event or a number."""


FOLD_MEASURES = ("c_index", "auc", "brier", "observed_expected", "r2", "rmse", "mae", "calibration_slope")


class FoldResult(Value):
    c_index: float | None = None
    auc: float | None = None
    brier: float | None = None
    observed_expected: float | None = None
    r2: float | None = None
    rmse: float | None = None
    mae: float | None = None
    calibration_slope: float | None = None
    problem: str | None = None
    """Why no model could be fitted without these patients."""
    empty: bool = False
    """Whether the fold has no patients to judge."""

    @property
    def hidden(self) -> bool:
        """Of one fold. It publishes no counts, but has a Brier score or an RMSE whenever it is judged and shown."""
        return self.brier is None and self.rmse is None and not self.problem and not self.empty


class CrossValidation(Value):
    folds: dict[str, FoldResult]
    """By number, or by the hospital that was left out."""
    mean: FoldResult
    sd: FoldResult


class Agreement(Value):
    correlation: float | None
    overlap: float


class Explanation(Value):
    part: Part
    patients: int
    sampled: bool
    classes: tuple[str, ...]
    importance: dict[str, tuple[float, ...]]
    """Mean absolute SHAP for each of `classes`, the most important feature first."""
    top: int
    by_hospital: dict[str, tuple[str, ...]]
    """Each hospital's features, the most important first. Its values could give away a small count."""
    with_pooled: dict[str, Agreement]
    between_hospitals: Agreement | None


class Described(Value):
    """One variable in Table 1."""

    missing: int | None
    counts: dict[str, int | None] = Field(default_factory=dict)
    mean: float | None = None
    sd: float | None = None
    quartiles: tuple[float, float, float] | None = None


class Population(Value):
    n: int | None
    outcome: dict[str, int | None]
    variables: dict[str, Described]
    response: Described | None = None
    """The outcome, if it is a number; or the time followed."""


class PatientFlow(Value):
    read: int | None
    excluded: dict[str, int | None]


class FollowUpFacts(Value):
    classes: tuple[str, ...]
    horizons: tuple[float, ...]
    unit: str


class NumberFacts(Value):
    unit: str
    link: Link


class IncidenceCurve(Value):
    """The share who have had the event. Numbers at risk are rounded to a multiple of `min_cell`."""

    curve: Band
    at_risk: tuple[int | None, ...]
    """At each of the curve's times, but for the first under delayed entry."""


class OverTime(Value):
    horizons: dict[str, Performance]
    by_risk: dict[str, IncidenceCurve]
    by_subgroup: dict[str, IncidenceCurve]


class StudyFacts(Value):
    name: str
    description: str
    synthetic: bool
    digest: str
    outcome: str | None
    """Its column, where the study reads it from one."""
    classes: tuple[str, ...]
    units: dict[str, str]
    label: str | None = None
    follow_up: FollowUpFacts | None = None
    """For a time to an event. `classes` are then at the last horizon."""
    number: NumberFacts | None = None

    @property
    def fitted(self) -> OutcomeKind:
        """What a model's margins are of, where `kind` is what its predictions are held against."""
        return Survival(**dict(self.follow_up)) if self.follow_up else self.kind

    @property
    def event(self) -> str:
        """Of two classes, in words."""
        if isinstance(kind := self.fitted, Survival):
            return f"{self.label or 'the event'} {kind.by(kind.horizons[-1])}"
        is_code = self.classes[-1].lower() in ("yes", "y", "true") or self.classes[-1].isdecimal()
        return self.label or f"“{self.outcome if is_code and self.outcome else self.classes[-1]}”"

    def class_title(self, name: str) -> str:
        if (self.label or self.follow_up) and self.kind.has_threshold and name in self.classes:
            estimated = " (estimated)" if self.follow_up else ""
            return f"{'With' if name == self.classes[-1] else 'Without'} {self.event}{estimated}"
        return f"Outcome {name}"

    @property
    def kind(self) -> OutcomeKind:
        return NumberOutcome(self.classes, **dict(self.number)) if self.number else outcome_kind(self.classes)


class Results(Value):
    format: int = formats.RESULTS.version
    run: str
    study: StudyFacts
    settings: Settings
    hospitals: dict[str, Role]
    own_results: bool
    simulated: str | None
    """How a simulation spread the patients."""
    versions: dict[str, str]
    model: str
    """The main model's label. With no `settings.candidates`, it is a saved model's."""
    predictors: int = 0
    """The model's columns, one-hot ones counted singly."""
    rounds: int = 0
    threshold: float | None = None
    threshold_from: Part | Literal["settings", "saved model"] | None = None
    metrics: dict[Part, Performance] = Field(default_factory=dict)
    judged_on: Part = "train"
    """The most held-out part that has patients. Subgroups and hospitals are judged on it."""
    timing: Timing = Timing()
    traffic: Traffic = Traffic()
    losses: tuple[Loss, ...] = ()
    coefficients: dict[str, Coefficient] = Field(default_factory=dict)
    selected: tuple[str, ...] = ()
    privacy: Privacy | None = None
    comparisons: dict[str, Comparison] = Field(default_factory=dict)
    subgroups: dict[str, Performance] = Field(default_factory=dict)
    by_hospital: ByHospital | None = None
    cross_validation: CrossValidation | None = None
    explanation: Explanation | None = None
    flow: PatientFlow | None
    patients: Population
    """Table 1. In a differentially private run, of the validation and test patients only."""
    patients_by_hospital: dict[str, Population]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...]
    alarms: tuple[str, ...] = ()
    """The first of the warnings: those that speak against using the model's risks at all."""
    shapes: dict[str, tuple[Shape, ...]] = Field(default_factory=dict)
    """The forms in which each number enters the main model."""
    ridge: float | None = None
    """The penalty that guided logistic regression used, as glm's `ridge` counts it."""
    unchecked: tuple[str, ...] = ("the release that made it had no checking",)
    """Why hospitals could not check the coordinator's questions. Empty if they could."""
    regression: Regression | None = None
    bootstrap: Bootstrap | None = None
    updating: Updating | None = None
    over_time: OverTime | None = None
    differences: tuple[BetweenHospitals, ...] = ()
    capacity: Capacity | None = None
    """These two are of model=none."""

    @property
    def lesser_warnings(self) -> tuple[str, ...]:
        return self.warnings[len(self.alarms) :]

    @classmethod
    def read(cls, folder: Path) -> Results:
        return formats.RESULTS.read(folder / RESULTS_FILE, cls)
