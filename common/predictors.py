"""Finished models as plain data, with their preprocessing, and the folder that one is saved in."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from common.errors import ConsiliumError
from common.files import read_json, write_atomically
from common.settings import NetworkSettings
from common.study import Study
from common.trees import Forest
from common.values import Floats, Floats32, Value

Columns = Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)]
"""Places in `columns_of(study.features)`."""


def margin_count(classes: int) -> int:
    """Two classes share one log-odds; more have a softmax margin each."""
    return 1 if classes == 2 else classes


class Scaling(Value):
    """Pooled over training patients. A missing value becomes the mean, which is 0 after scaling."""

    mean: Floats
    deviation: Floats


class LinearModel(Value):
    kind: Literal["linear"] = "linear"
    columns: Columns
    scaling: Scaling
    weights: Floats
    """[margins, 1 + columns], the intercept first"""


class NetworkModel(Value):
    kind: Literal["network"] = "network"
    columns: Columns
    scaling: Scaling
    settings: NetworkSettings
    weights: Floats32


class TreeModel(Value):
    kind: Literal["trees"] = "trees"
    columns: Columns
    forest: Forest


class ClinicalScore(Value):
    kind: Literal["score"] = "score"
    name: str


Model = LinearModel | NetworkModel | TreeModel
Predictor = Model | ClinicalScore


class SavedModel(Value):
    format: int = 1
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
        return read_json(folder / "model.json", cls)
