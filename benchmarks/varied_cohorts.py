"""Synthetic cohorts that differ in all that makes a fit hard. One seed gives one cohort."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from client.data.patients import Patients
from common.parts import TEST, TRAIN, VALIDATION
from common.values import Array

TEST_PATIENTS = 10_000
_FEWEST_EVENTS = 40


class DrawnCohort(NamedTuple):
    patients: Patients
    study: dict[str, Any]
    spread: list[str]
    """The arguments that deal the patients to hospitals."""
    description: str


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _correlated(random: np.random.Generator, kind: str, count: int, width: int) -> tuple[Array, Array]:
    """Standard normal columns, and those that the risk may follow: for a pair of near twins, their difference."""
    noise = random.normal(size=(count, width))
    if kind == "one factor":
        share = random.uniform(0.5, 0.95)
        noise = np.sqrt(share) * random.normal(size=(count, 1)) + np.sqrt(1 - share) * noise
    elif kind == "chained":
        for column in range(1, width):
            noise[:, column] = 0.95 * noise[:, column - 1] + np.sqrt(1 - 0.95**2) * noise[:, column]
    values = noise.copy()
    if kind == "twins":
        for column in range(1, min(width, 10), 2):
            apart = _log_uniform(random, 0.03, 0.3)
            values[:, column] = np.sqrt(1 - apart**2) * values[:, column - 1] + apart * noise[:, column]
    elif kind == "copies":
        values[:, -1] = (values[:, 0] + values[:, 1]) / np.sqrt(2)
        noise = values.copy()
    return values, noise


def _measured(random: np.random.Generator, tails: str, normal: Array) -> tuple[Array, bool]:
    """A column as a hospital records it, and whether it is a flag."""
    kind = random.choice(["normal", "skewed", "heavy", "count", "flag"]) if tails == "mixed" else tails
    if kind == "flag":
        return (normal > random.uniform(0, 2.3)) * 1.0, True
    if kind == "skewed":
        normal = np.exp(random.uniform(0.5, 2.5) * normal)
    elif kind == "heavy":
        normal = np.sinh(1.2 * normal)
    elif kind == "count":
        return np.floor(np.exp(normal - 0.5)), False
    return _log_uniform(random, 1e-3, 1e4) * (normal + random.choice([0, 5, 1000])), False


def _outcomes(random: np.random.Generator, drivers: Array, shares: Array, curved: bool) -> Array:
    """The first class is the commonest."""
    count, width = drivers.shape
    used = np.arange(width) < random.choice([3, 10, width])
    margins = drivers @ (random.normal(size=(width, len(shares))) * used[:, None])
    margins *= random.uniform(0.5, 2.5) / margins.std(axis=0)
    if curved:
        margins += (drivers[:, 0] * drivers[:, 2] / 2 + np.abs(drivers[:, 1]))[:, None]
    margins[:, 0] = 0
    for _ in range(3):
        for k, share in enumerate(shares[1:], start=1):
            step = np.eye(len(shares))[k]
            margins[:, k] += brentq(
                lambda shift, k, step, share: softmax(margins[:5000] + shift * step, axis=1)[:, k].mean() - share,
                -40,
                40,
                args=(k, step, share),
            )
    return np.asarray((random.random((count, 1)) > softmax(margins, axis=1).cumsum(axis=1)[:, :-1]).sum(axis=1))


def generate(seed: int) -> DrawnCohort:
    random = np.random.default_rng([seed, 1])
    classes, width = int(random.choice([2, 2, 2, 3, 5])), round(_log_uniform(random, 3, 300))
    rarest = min(_log_uniform(random, 0.003, 0.5), 1 / classes)
    shares = np.array([0, *random.uniform(rarest, 1 / classes, classes - 2), rarest])
    shares[0] = 1 - shares.sum()
    training = round(max(_log_uniform(random, 400, 50_000), _FEWEST_EVENTS / rarest))
    part = np.repeat([TRAIN, VALIDATION, TEST], [training, training // 7, TEST_PATIENTS]).astype(np.int8)
    correlation = str(random.choice(["none", "one factor", "chained", "twins", "copies"]))
    tails = str(random.choice(["normal", "normal", "skewed", "heavy", "mixed", "mixed"]))
    curved, outliers, missing = random.random() < 0.3, random.choice([0, 0, 0.001, 0.02]), random.choice([0, 0, 0.2])

    normal, drivers = _correlated(random, correlation, len(part), width)
    outcome = _outcomes(random, drivers, shares, curved).astype(np.int16)
    columns, flags = zip(*(_measured(random, tails, column) for column in normal.T), strict=True)
    values = np.array(columns).T
    for column in np.flatnonzero(~np.array(flags))[:3]:
        values[random.random(len(part)) < outliers, column] = 1000 * np.abs(values[:, column]).max()
    values[random.random(values.shape) < missing * random.random(width)] = np.nan

    hospitals, skew = int(random.choice([3, 5, 12, 30])), str(random.choice(["iid", "0.5", "0.1", "0.03", "case mix"]))
    # Under "case mix", hospitals of very different sizes each take one stretch of the first variable.
    ends = np.quantile(normal[:, 0], np.cumsum(np.arange(1, hospitals) ** 2) / np.sum(np.arange(hospitals + 1) ** 2))
    sites, keys = np.searchsorted(ends, normal[:, 0]).astype(str), np.arange(len(part), dtype=np.uint64)
    named = {"iid": ["distribution=iid"], "case mix": ["distribution=real"]}
    study = {
        "name": "varied",
        "synthetic": True,
        "outcome": {"column": "outcome", "classes": [str(number) for number in range(classes)]},
        "variables": {f"v{place}": {"type": "flag" if flag else "number"} for place, flag in enumerate(flags)},
    }
    return DrawnCohort(
        Patients(keys, keys, values, outcome, sites, part),
        study,
        [*named.get(skew, ["distribution=non_iid", f"distribution.alpha={skew}"]), f"sites={hospitals}"],
        f"{training:,} x {width}, {classes} classes, rarest {rarest:.1%}, correlation {correlation}, tails {tails}, "
        f"outliers {outliers:.1%}, {'curved' if curved else 'straight'}, {hospitals} hospitals, skew {skew}",
    )
