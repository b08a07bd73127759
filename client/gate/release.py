"""Holds each question to its contract: whether it may be answered, how finely, and with what noise."""

import math
from collections.abc import Sequence
from typing import Any

from client import answers
from client.cohort import Cohort
from common.models.saved import SavedModel
from common.privacy.lanes import to_fixed
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.kinds import Blur, Sum
from common.values import Array


def get_ready(cohort: Cohort) -> None:
    if cohort.plan.roster[cohort.name].role == "train":
        answers.load_libraries(cohort.settings)
        if cohort.settings.private:
            from client.gate.noise import require_budget

            require_budget(cohort)


def _add_blur(cohort: Cohort, words: tuple[object, ...], blur: Blur, fields: dict[str, Array], hospitals: int) -> None:
    random = cohort.secret_draws(*words, blur.turn)
    for name, deviation in blur.deviations.items():
        shape = [1 if axis == blur.shared_axis else size for axis, size in enumerate(fields[name].shape)]
        noise = random.normal(scale=deviation / math.sqrt(hospitals), size=shape)
        fields[name] = fields[name] + noise - (noise.mean(axis=0) if blur.is_centred else 0)


def release(cohort: Cohort, question: Sum[Any], among: Sequence[str] = ()) -> tuple[Array, ...]:
    """The answer as it may leave, once it is masked."""
    plan = cohort.plan
    if objection := question.objection(plan):
        raise Refusal(objection)
    if not set(question.exact_parts(plan)) <= set(plan.settings.open_parts):
        raise Refusal(Reason.OUT_OF_SCOPE)
    # A share of noise suffices only in the sum over every training hospital, whatever else has been consented to.
    if (noised := question.noised(plan)) and (among or plan.roster[cohort.name].role != "train"):
        raise Refusal(Reason.OUT_OF_SCOPE)
    fields = dict(zip(question.answer._fields, answers.answer(cohort, question), strict=True))
    if blur := question.blur(plan):
        # A test hospital has no training rows to keep its draws secret by.
        held_out = cohort.fingerprint if set(question.exact_parts(plan)) != {"train"} else None
        hospitals = len(among or plan.hospitals(plan.roster[cohort.name].role))
        _add_blur(cohort, (type(question).__name__, held_out), blur, fields, hospitals)
    for name, bits in question.precision(plan).items():
        if fields[name].dtype.kind == "f":
            fields[name] = to_fixed(fields[name], bits)
    if noised and noised.cost:
        from client.gate.noise import noisy_answer

        fields = noisy_answer(cohort, question, fields, noised)
    released: tuple[Array, ...] = question.answer(**fields)
    return released


def keep_results(cohort: Cohort, model: SavedModel | None) -> None:
    from client.local.own_results import keep

    keep(cohort, model)
    if cohort.settings.private:
        from client.gate.noise import forget_answers

        forget_answers(cohort)
