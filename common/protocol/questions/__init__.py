"""Every question that a hospital answers, with what its answer discloses. Nothing else leaves a hospital."""

from common.protocol.questions import (
    averaging,
    evaluation,
    imputation,
    numbers,
    preparation,
    private,
    resampling,
    screening,
    session,
    survival,
    training,
)

__all__ = [
    "averaging",
    "evaluation",
    "imputation",
    "numbers",
    "preparation",
    "private",
    "resampling",
    "screening",
    "session",
    "survival",
    "training",
]
