"""What model=none adds to results.json."""

from typing import Literal

from common.values import Value


class BetweenHospitals(Value):
    name: str
    of: Literal["values", "missing", "outcome"]
    deviation: float
    """Of the hospitals' true means, over the patients' own standard deviation."""
    p: float
    differs: bool


class Need(Value):
    r2: float
    """As assumed: Nagelkerke's, or for a number the usual one."""
    patients: int
    """For the study's coefficients."""
    most_parameters: int
    """That these patients allow."""


class Capacity(Value):
    """Riley's criteria, before any fit."""

    parameters: int
    needs: tuple[Need, ...]
