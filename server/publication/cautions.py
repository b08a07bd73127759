"""What a reader should know before trusting a result."""

from collections.abc import Iterator

from common.questions.kinds import Part
from common.values import Array

EVENTS_PER_PREDICTOR = 10
EVENTS_TO_VALIDATE = 100


def sample_size_cautions(training: Array | None, predictors: int, judged_on: Part, judged: Array) -> Iterator[str]:
    """From class counts, which the text does not repeat, since they may be hidden."""
    if training is not None and training.min() < EVENTS_PER_PREDICTOR * predictors:
        yield (
            f"The rarest outcome has fewer than {EVENTS_PER_PREDICTOR} training patients for each of the model's "
            f"{predictors} predictors, so the model may be overfitted."
        )
    if judged_on != "test":
        yield f"There are no test patients. Performance on {judged_on} patients is optimistic."
    if judged.min() < EVENTS_TO_VALIDATE:
        yield (
            f"The rarest outcome has fewer than {EVENTS_TO_VALIDATE} {judged_on} patients, too few to validate a "
            "model precisely. Read the intervals, not the estimates."
        )
