"""Loops that numba compiles."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(signature: str, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """The machine code is cached where a folder can be written. Otherwise each process compiles it anew."""

    def compile_function(function: Callable[..., Any]) -> Any:
        try:
            return njit(signature, cache=True, **options)(function)
        except RuntimeError, OSError:  # numba found no folder, or could not use the one that it found.
            return njit(signature, **options)(function)

    return compile_function
