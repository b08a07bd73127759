"""Every question that a hospital answers, with what its answer discloses. Nothing else leaves a hospital."""

from common.protocol.questions import (
    averaging,
    evaluation,
    imputation,
    preparation,
    private,
    resampling,
    screening,
    session,
    training,
)

__all__ = [
    "averaging",
    "evaluation",
    "imputation",
    "preparation",
    "private",
    "resampling",
    "screening",
    "session",
    "training",
]
