"""Consilium from Python. docs/python.md describes it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from common.errors import ConsiliumError, DataError

if TYPE_CHECKING:
    from consilium.calls import check, coordinate, simulate
    from consilium.estimators import load_model
    from consilium.runs import Run

__all__ = ["ConsiliumError", "DataError", "Run", "check", "coordinate", "load_model", "simulate"]
_HOMES = {"Run": "runs", "load_model": "estimators"} | dict.fromkeys(("check", "coordinate", "simulate"), "calls")


def __getattr__(name: str) -> Any:
    """Each part loads when it is first used, so that the import is quick."""
    if name not in _HOMES:
        raise AttributeError(f"module 'consilium' has no attribute {name!r}")
    return getattr(import_module(f"consilium.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
