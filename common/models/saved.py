"""A model with its study and its threshold, and the folder that it is saved in."""

import hashlib
from pathlib import Path
from typing import Self

from common import formats
from common.errors import ConsiliumError
from common.files import write_atomically
from common.models.design import Design, Term
from common.models.predictors import Model, TaggedModel, TreeModel
from common.study import Study
from common.values import Value


def _input_name(term: Term, design: Design) -> str:
    """A column that trees count from an origin says so, as in `admitted - 20200000`."""
    origin = 0 if design.imputes else term.centre
    return term.name + (f" {'-' if origin > 0 else '+'} {abs(origin)!r}".removesuffix(".0") if origin else "")


class SavedModel(Value):
    format: int = formats.MODEL.version
    label: str
    study: Study
    threshold: float | None
    """Two classes only: a probability at or above it predicts the event."""
    inputs: tuple[str, ...]
    """The names of the model's columns, in the order that xgboost.json numbers them."""
    model: TaggedModel
    unfilled: tuple[int, ...] = ()
    """Features whose missing values a published model leaves open. A run fills them in before it saves the model."""

    @classmethod
    def of(cls, label: str, study: Study, threshold: float | None, model: Model) -> Self:
        inputs = tuple(_input_name(term, model.design) for term in model.design.terms)
        return cls(label=label, study=study, threshold=threshold, inputs=inputs, model=model)

    def digest(self) -> str:
        """SHA-256, which is that of model.json if this release wrote it."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    def write(self, folder: Path) -> None:
        write_atomically(folder / "model.json", self.model_dump_json())
        if isinstance(self.model, TreeModel):
            write_atomically(folder / "xgboost.json", self.model.forest.to_xgboost(self.study.kind))

    @classmethod
    def read(cls, folder: Path) -> SavedModel:
        if not (folder / "model.json").is_file():
            hint = f" Did you mean {folder / 'model'}?" if (folder / "model").is_dir() else ""
            raise ConsiliumError(f"{folder} holds no model.json, so it is not a run's `model` folder.{hint}")
        return formats.MODEL.read(folder / "model.json", cls)
