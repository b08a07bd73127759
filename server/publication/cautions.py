"""What a reader should know before trusting a result."""

from collections.abc import Iterator

from common.parts import Part
from server.preparation import Survey

EVENTS_PER_PREDICTOR = 10
EVENTS_TO_VALIDATE = 100


def drift_caution(survey: Survey) -> str:
    return (
        f"At some hospital the mean is far from the others' for: {', '.join(survey.drifting)}. "
        "That may be a wrong unit; its operator has been told."
    )


def cautions(survey: Survey, predictors: int, judged_on: Part, threshold: float | None) -> Iterator[str]:
    """The text repeats no count, since it may be hidden."""
    if survey.drifting:
        yield drift_caution(survey)
    if "train" in survey.census and 0 < survey.census["train"].min() < EVENTS_PER_PREDICTOR * predictors:
        yield (
            f"The rarest outcome has fewer than {EVENTS_PER_PREDICTOR} training patients for each of the model's "
            f"{predictors} predictors, so the model may be overfitted."
        )
    if threshold == 0:
        yield "Only calling everyone high risk reaches the sensitivity. Lower `sensitivity`, or give a `threshold`."
    if judged_on != "test":
        yield f"There are no test patients. Performance on {judged_on} patients is optimistic."
    if survey.census[judged_on].min() < EVENTS_TO_VALIDATE:
        yield (
            f"The rarest outcome has fewer than {EVENTS_TO_VALIDATE} {judged_on} patients, too few to validate a "
            "model precisely. Read the intervals, not the estimates."
        )
