"""A saved model as a fitted scikit-learn estimator, which reads its inputs as `predict` does."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from client.data.columns import Spelling
from client.data.example import frame_mappings
from client.data.load import load_example, needed_variables
from client.local.cautions import cautions, missing_inputs
from client.local.outcome_predictions import Predictions, predictions
from common.errors import ConsiliumError
from common.models.saved import SavedModel
from common.study import Study
from common.values import Array
from consilium.guest import one_torch_thread

_SPELLINGS = ("missing", "censored", "columns", "decimal")


def _for_one_table(study: Study) -> Study:
    """With the same features, each summary of a series as a column, and no rule on which rows are patients."""
    content = study.model_dump(mode="json", exclude_defaults=True, include={"name", "outcome", "censored"})
    for key, variables in (("variables", study.variables), ("auxiliary", study.auxiliary)):
        content[key] = {}
        for name, variable in variables.items():
            if variable.type == "series":
                summaries = variable.features(name, study.time_series)
                content[key] |= {
                    one.name: {"type": "number", "unit": one.unit, "range": one.range} for one in summaries
                }
            else:
                content[key][name] = variable.model_dump(mode="json", exclude={"any", "count", "time_to", "days"})
    # Spellings that belong with other tables, or with dates, do not fit a table of the variables themselves.
    is_plain = study.example.keys().isdisjoint(("joins", "measurements", "events", "time", "admitted", "omop", "fhir"))
    return Study.model_validate(
        content | {"example": {key: study.example[key] for key in _SPELLINGS if is_plain and key in study.example}}
    )


class Estimator(BaseEstimator):  # type: ignore[misc]
    """`X` is a DataFrame with the variables by name, or an array in the order of `feature_names_in_`."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved = saved

    @cached_property
    def _study(self) -> Study:
        return _for_one_table(self.saved.study)

    @cached_property
    def _used(self) -> set[str]:
        return {self._study.features[feature].variable for feature in self.saved.model.design.features}

    @cached_property
    def feature_names_in_(self) -> Array:
        """What the model needs: for a flag that the study works out, the variables that it comes from."""
        needed = needed_variables(self._study, for_prediction=True, only=self._used)
        mapping = frame_mappings(self._study)[1][None]
        read = (Spelling.of(name, one, self._study, mapping) for name, one in needed.items() if not one.when)
        return np.array([one.names[0] for one in read if not one.column.absent], object)

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    def _predicted(self, table: Any) -> tuple[Predictions, Array, Array]:
        """With the features, and the patients who have none. Those get no prediction."""
        if not isinstance(table, pd.DataFrame):
            if np.ndim(table) != 2 or np.shape(table)[1] != self.n_features_in_:
                raise ConsiliumError(
                    f"Give a DataFrame, or an array with the columns {', '.join(self.feature_names_in_)}."
                )
            table = pd.DataFrame(table, columns=self.feature_names_in_)
        values = load_example(self._study, table, for_prediction=True, only=self._used).values
        with one_torch_thread():
            found = predictions(self.saved.study.kind, self.saved, values)
        blank = missing_inputs(self.saved, values)[1]
        numbers = {name: np.where(blank, np.nan, column.astype(np.float64)) for name, column in found.numbers.items()}
        return found._replace(numbers=numbers), values, blank

    def predictions(self, X: Any) -> pd.DataFrame:
        """The numbers and cautions of `python -m client predict`, with the index of `X`."""
        found, values, blank = self._predicted(X)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(found.numbers | {"caution": cautions(self.saved, values, blank)}, index)

    def fit(self, X: Any, y: Any = None) -> Self:
        raise ConsiliumError("This model was trained by its network. To keep it as it is, wrap it in FrozenEstimator.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"<{self.saved.label} of the study {self.saved.study.name}>"


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """For a time to an event, the classes are 0 and 1: without and with it by the last horizon."""

    @cached_property
    def _labels(self) -> Array:
        """In the study's order."""
        study = self.saved.study
        labels = np.array(["0", "1"] if study.outcome.time else study.classes, object)
        return labels.astype(int) if all(one.isdecimal() and str(int(one)) == one for one in labels) else labels

    @property
    def classes_(self) -> Array:
        """Sorted, since scikit-learn's metrics take that for granted."""
        return np.sort(self._labels)

    def predict_proba(self, X: Any) -> Array:
        columns = list(self._predicted(X)[0].numbers.values())
        columns = [1 - columns[-1], columns[-1]] if self.saved.study.outcome.time else columns
        return np.column_stack([columns[place] for place in np.argsort(self._labels)])

    def predict(self, X: Any) -> Array:
        """Of two classes, at the run's threshold."""
        found, _, blank = self._predicted(X)
        if blank.any():
            raise ConsiliumError(f"Row {blank.argmax() + 1} has no input at all, and so no class.")
        return np.asarray(self._labels[found.classes])


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:
        return self._predicted(X)[0].numbers["predicted"]


def estimator_of(saved: SavedModel) -> Estimator:
    return (Regressor if saved.study.outcome.type == "number" else Classifier)(saved)


def load_model(folder: str | os.PathLike[str]) -> Estimator:
    """From a run's folder, or the `model` folder in it."""
    path = Path(folder)
    return estimator_of(SavedModel.read(path / "model" if (path / "model").is_dir() else path))
