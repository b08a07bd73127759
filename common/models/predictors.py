"""Finished models as plain data, with their preprocessing, and the folder that one is saved in."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from common import formats
from common.errors import ConsiliumError
from common.files import write_atomically
from common.models.columns import columns_of
from common.models.familiarity import Familiar
from common.models.trees import Forest
from common.settings import NetworkSettings
from common.study import Study
from common.values import Array, Floats, Floats32, Value

Columns = Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)]
"""Places in `columns_of(study.features)`."""


def margin_count(classes: int) -> int:
    """Two classes share one log-odds; more have a softmax margin each."""
    return 1 if classes == 2 else classes


class Shape(Value):
    """What is done to a number before it is scaled, in its own unit: it is held within bounds, and perhaps logged."""

    low: float
    high: float
    pole: float | None = None
    """The logarithm is of the distance from this value, which lies outside the bounds."""

    def apply(self, values: Array) -> Array:
        bounded = np.clip(values, self.low, self.high)
        if self.pole is None:
            return np.asarray(bounded)
        return np.asarray(np.log(bounded - self.pole) if self.pole < self.low else -np.log(self.pole - bounded))


class Scaling(Value):
    """Pooled over training patients. A missing value becomes the mean, which is 0 after scaling."""

    mean: Floats
    deviation: Floats
    """Both are of the shaped values."""
    shapes: tuple[Shape | None, ...] = ()
    """For each column, or none. A number may stand in several columns, each with its own shape."""


class Inputs(Value):
    """The columns that a linear model or a network takes, and how they are prepared."""

    columns: Columns
    scaling: Scaling

    def only(self, places: Sequence[int]) -> "Inputs":
        """These of its columns, counted from 0."""
        mean, deviation, shapes = self.scaling.mean, self.scaling.deviation, self.scaling.shapes
        kept = tuple(shapes[place] for place in places) if shapes else ()
        scaling = Scaling(mean=mean[list(places)], deviation=deviation[list(places)], shapes=kept)
        return Inputs(columns=tuple(self.columns[place] for place in places), scaling=scaling)


class _Informed(Value):
    familiar: tuple[Familiar, ...] = ()
    """Empty where training disclosed nothing exact, and in models of format 1."""


class LinearModel(Inputs, _Informed):
    kind: Literal["linear"] = "linear"
    weights: Floats
    """[margins, 1 + columns], the intercept first"""


class NetworkModel(Inputs, _Informed):
    kind: Literal["network"] = "network"
    settings: NetworkSettings
    weights: Floats32
    linear: Floats | None = None
    """A linear model's weights, whose margins the network's are added to."""


def linear_margins(weights: Array, table: Array) -> Array:
    return np.asarray(table @ weights[:, 1:].T + weights[:, 0])


class TreeModel(_Informed):
    kind: Literal["trees"] = "trees"
    columns: Columns
    forest: Forest


class ClinicalScore(Value):
    kind: Literal["score"] = "score"
    name: str


Model = LinearModel | NetworkModel | TreeModel
Predictor = Model | ClinicalScore


def input_names(model: Model, study: Study) -> tuple[str, ...]:
    """A column that trees count from an origin says so, as in `admitted - 20200000`."""
    every = columns_of(study.features)
    origins = model.forest.bins.origins if isinstance(model, TreeModel) else ()
    return tuple(
        every[place].name + (f" {'-' if origin > 0 else '+'} {abs(origin)!r}".removesuffix(".0") if origin else "")
        for place, origin in zip_longest(model.columns, origins)
    )


def used_features(model: Model, study: Study) -> list[int]:
    every = columns_of(study.features)
    return sorted({every[place].feature for place in model.columns})


def named_shapes(model: Model, study: Study) -> dict[str, tuple[Shape, ...]]:
    every, shapes = columns_of(study.features), () if isinstance(model, TreeModel) else model.scaling.shapes
    named: dict[str, tuple[Shape, ...]] = {}
    for place, shape in zip(model.columns, shapes, strict=False):
        if shape:
            named[every[place].name] = (*named.get(every[place].name, ()), shape)
    return named


class SavedModel(Value):
    format: int = formats.MODEL.version
    label: str
    study: Study
    threshold: float | None
    """Two classes only: a probability at or above it predicts the event."""
    inputs: tuple[str, ...]
    """The names of the model's columns, in the order that xgboost.json numbers them."""
    model: Annotated[Model, Field(discriminator="kind")]

    def write(self, folder: Path) -> None:
        write_atomically(folder / "model.json", self.model_dump_json())
        if isinstance(self.model, TreeModel):
            write_atomically(folder / "xgboost.json", self.model.forest.to_xgboost())

    @classmethod
    def read(cls, folder: Path) -> "SavedModel":
        if not (folder / "model.json").is_file():
            hint = f" Did you mean {folder / 'model'}?" if (folder / "model").is_dir() else ""
            raise ConsiliumError(f"{folder} holds no model.json, so it is not a run's `model` folder.{hint}")
        return formats.MODEL.read(folder / "model.json", cls)
