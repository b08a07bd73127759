"""How a study is run. The defaults and their comments are in conf/."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from common.parts import PARTS, Part
from common.values import Value

MAX_DEPTH = 10
MAX_BIN = 256
FEWEST_SAMPLES = 20

Share = Annotated[float, Field(gt=0, le=1)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Depth = Annotated[int, Field(ge=1, le=MAX_DEPTH)]
BinCount = Annotated[int, Field(ge=2, le=MAX_BIN)]
Rounds = Annotated[int, Field(ge=1, le=100_000)]
FeatureGroup = Literal["all", "discrete", "continuous"]
PenaltyName = Literal["none", "ridge", "lasso", "elastic_net", "firth"]
Link = Literal["identity", "log"]
Update = Literal["intercept", "slope", "refit"]


class NetworkSettings(Value):
    name: Literal["logistic", "mlp", "cnn"]
    hidden: Annotated[tuple[Annotated[int, Field(ge=1, le=2048)], ...], Field(max_length=8)]
    batch_norm: bool
    rounds: Rounds
    early_stopping: NonNegativeInt
    steps: Rounds
    epochs: Rounds | None
    batch_size: PositiveInt
    learning_rate: PositiveFloat | None
    weight_decay: NonNegativeFloat | None
    """Guided training finds its own where these two are None."""
    adapt_to_rarity: bool

    @model_validator(mode="after")
    def _layers_fit_the_name(self) -> Self:
        if bool(self.hidden) == (self.name == "logistic"):
            raise ValueError("logistic has no hidden layer, and mlp and cnn need at least one")
        return self

    @property
    def is_linear(self) -> bool:
        return self.name == "logistic" and not self.batch_norm


class BoostSettings(Value):
    name: Literal["xgboost"]
    trees: Rounds
    max_depth: Depth
    eta: Share
    max_bin: BinCount
    min_child_weight: NonNegativeFloat
    reg_lambda: NonNegativeFloat
    gamma: NonNegativeFloat
    subsample: Share
    colsample_bytree: Share
    early_stopping: NonNegativeInt


class PrivateTreeSettings(Value):
    name: Literal["private_trees"]
    epsilon: Annotated[float, Field(ge=0.01, le=1000)]
    delta: Annotated[float, Field(ge=1e-15, le=0.01)]
    trees: Annotated[int, Field(ge=1, le=10_000)]
    max_depth: Depth
    eta: Annotated[float, Field(ge=1e-4, le=1)]
    max_bin: BinCount
    shrinkage: Annotated[float, Field(ge=0, le=1000)]


class GlmSettings(Value):
    name: Literal["glm", "cox"]
    ridge: NonNegativeFloat
    """Above 0, it is short for the penalty `ridge` with this strength."""
    max_steps: Rounds
    penalty: PenaltyName = "none"
    strength: Annotated[float, Field(gt=0, le=1e12)] | None = None
    """None is tuned."""
    l1_ratio: Probability = 0.5
    link: Link = "identity"
    """For an outcome that is a number."""

    @model_validator(mode="after")
    def _has_one_penalty(self) -> Self:
        if self.ridge and (self.penalty not in ("none", "ridge") or self.strength):
            raise ValueError("model.ridge is short for model.penalty=ridge with that model.strength, so give only one")
        if self.strength and self.lasso_share is None:
            raise ValueError("model.strength needs model.penalty=ridge, lasso or elastic_net")
        return self

    @property
    def penalty_in_force(self) -> PenaltyName:
        return "ridge" if self.ridge else self.penalty

    @property
    def lasso_share(self) -> float | None:
        """Of a penalty that has a strength."""
        return {"ridge": 0.0, "lasso": 1.0, "elastic_net": self.l1_ratio}.get(self.penalty_in_force)


ModelSettings = Annotated[
    NetworkSettings | BoostSettings | PrivateTreeSettings | GlmSettings, Field(discriminator="name")
]


class Strategy(Value):
    name: Literal["fedavg", "fedprox", "fedbn"]
    fraction: Share
    mu: NonNegativeFloat = 0.0


class Candidate(Value):
    """One model to train."""

    model: ModelSettings
    strategy: Strategy
    features: FeatureGroup
    top_k: PositiveInt | None
    averaging: Literal["guided", "plain"]
    preprocess: bool
    """These two are for the FedAvg models."""
    formula: str | None = None
    """The name of one of the study's. None is every variable, as it is."""
    imputation: Literal["multiple", "mean"] = "mean"
    imputations: Annotated[int, Field(ge=2, le=200)] = 20
    """These three are for the regressions."""

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if not isinstance(self.model, NetworkSettings):
            if self.strategy.name != "fedavg" or self.strategy.fraction < 1:
                raise ValueError(f"a strategy applies to logistic, mlp and cnn, not to {self.model.name}")
        elif self.strategy.name == "fedbn" and not self.model.batch_norm:
            raise ValueError("fedbn keeps BatchNorm layers local, and this model has none: set model.batch_norm=true")
        if self.formula and (self.top_k or self.features != "all"):
            raise ValueError(
                f"the formula {self.formula} chooses the variables, and so would top_k or features. Add formula=all"
            )
        if self.top_k and isinstance(self.model, PrivateTreeSettings):
            raise ValueError("top_k ranks features on exact histograms, which private_trees must not use")
        return self


class Split(Value):
    validation: Annotated[float, Field(ge=0, lt=1)]
    test: Annotated[float, Field(ge=0, lt=1)]
    column: str | None

    @model_validator(mode="after")
    def _someone_trains(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("split.validation and split.test leave no patient to train on")
        return self


NO_MODEL = "none"
WHOLE = Split(validation=0, test=0, column=None)


class Explain(Value):
    patients: NonNegativeInt


class Settings(Value):
    candidates: dict[str, Candidate]
    """By label. The first is the model that is saved. Empty when a saved model is only judged."""
    ranking: BoostSettings
    """The trees whose SHAP values rank the features for `top_k`."""
    local_baselines: bool
    split: Split
    folds: Literal[0, "hospitals"] | Annotated[int, Field(ge=2, le=50)]
    threshold: Probability | None
    sensitivity: Share
    min_cell: PositiveInt
    explain: Explain
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    bootstrap: Annotated[int, Field(ge=0, le=1000)] = 0
    update: Update | None = None
    """Of the saved model. A refit has one candidate, and the others have none."""
    describes: bool = False
    """Whether the patients are only described."""

    @model_validator(mode="after")
    def _a_description_has_no_model(self) -> Self:
        if self.describes and (
            self.candidates or self.update or self.folds or self.local_baselines or self.split != WHOLE
        ):
            raise ValueError("model=none trains nothing, so leave out compare, baselines, folds and split")
        return self

    @model_validator(mode="after")
    def _a_regression_is_resampled(self) -> Self:
        main = next(iter(self.candidates.values()), None)
        if self.bootstrap and not (main and isinstance(main.model, GlmSettings)):
            raise ValueError("bootstrap needs model=glm or cox, or update=refit of a regression. Otherwise use `folds`")
        if 0 < self.bootstrap < FEWEST_SAMPLES:
            raise ValueError(f"bootstrap needs at least {FEWEST_SAMPLES} samples, and 200 is usual")
        return self

    @model_validator(mode="after")
    def _private_runs_stay_private(self) -> Self:
        if self.private and (len(self.candidates) > 1 or self.local_baselines or self.folds):
            raise ValueError(
                "private_trees runs alone: compare, baselines=[local] and folds would release more about its patients"
            )
        return self

    @property
    def private(self) -> bool:
        """Whether no exact total over training patients may be asked for."""
        return any(isinstance(candidate.model, PrivateTreeSettings) for candidate in self.candidates.values())

    @property
    def only_judges(self) -> bool:
        """Whether a saved model is taken as it is."""
        return not (self.candidates or self.update or self.describes)

    @property
    def open_parts(self) -> tuple[Part, ...]:
        """Those that exact totals may be asked about."""
        return PARTS[1:] if self.private else PARTS

    @property
    def tree_models(self) -> list[BoostSettings | PrivateTreeSettings]:
        models = [candidate.model for candidate in self.candidates.values()]
        if any(candidate.top_k for candidate in self.candidates.values()):
            models.append(self.ranking)
        return [model for model in models if isinstance(model, BoostSettings | PrivateTreeSettings)]

    @property
    def exact_tree_models(self) -> list[BoostSettings]:
        return [model for model in self.tree_models if isinstance(model, BoostSettings)]

    @property
    def needs_torch(self) -> bool:
        models = (candidate.model for candidate in self.candidates.values())
        return any(isinstance(model, NetworkSettings) and not model.is_linear for model in models)

    @property
    def needs_own_results(self) -> bool:
        sampled = any(candidate.strategy.fraction < 1 for candidate in self.candidates.values())
        return sampled or self.local_baselines or self.folds == "hospitals"
