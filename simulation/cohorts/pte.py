"""A synthetic pulmonary embolism cohort with the margins of Zhou et al. (2024), Table 2."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from common.values import FloatArray
from simulation.cohorts.writing import cells, write_csv

SEED = 2033
SIZES = (905, 702, 548, 421, 326, 262, 218, 181, 150, 121, 94, 69)
DEATHS = 176

# Patients with the flag, patients with no record, and how closely it follows age and the embolism's severity.
FLAGS = {
    "male": (1995, 0, -0.1, 0.0),
    "altered_mental_status": (532, 0, 0.2, 0.4),
    "heart_failure": (473, 493, 0.35, 0.15),
    "lung_disease": (567, 0, 0.3, 0.1),
    "cancer": (617, 0, 0.05, 0.0),
}

# Patients with no record, decimals, how closely it follows severity, and points on the curve from a patient's
# rank to the value. The inner points put the median and the count beyond each cut-off where Table 2 has them.
NUMBERS = {
    "systolic_bp": (29, 0, -0.45, {0: 62, 40: 80, 502: 99.5, 1984: 121, 3400: 143, 3900: 172, 3968: 205}),
    "pulse": (20, 0, 0.5, {0: 42, 80: 56, 700: 70, 1988: 82, 3000: 96, 3523: 109.5, 3930: 138, 3977: 172}),
    "temperature": (40, 1, -0.1, {0: 35.1, 64: 35.95, 700: 36.2, 1978: 36.5, 3300: 36.9, 3850: 38.2, 3957: 40.1}),
    "respiratory_rate": (58, 0, 0.45, {0: 11, 200: 16, 1970: 19, 3200: 21.5, 3846: 30.5, 3939: 46}),
    "calcium": (60, 2, -0.25, {0: 1.55, 100: 1.86, 1285: 2.135, 1968: 2.2, 3400: 2.36, 3890: 2.58, 3937: 3.05}),
    "oxygen_saturation": (644, 0, -0.45, {0: 58, 60: 76, 548: 89.5, 1676: 95, 2900: 98, 3353: 100}),
}
AGES = {0: 18, 130: 30, 700: 51, 1998: 68, 3397: 80.5, 3930: 90, 3997: 99}


def write(folder: Path) -> Path:
    """Write the cohort as one CSV file, with the largest hospital first."""
    random = np.random.default_rng(SEED)
    hospital = np.repeat(np.arange(len(SIZES)), SIZES)
    columns = _indicators(random, hospital)
    risk = _log_odds(columns) + random.normal(0, 0.15, len(SIZES))[hospital]
    columns["died"] = _highest(risk + random.logistic(size=len(risk)), DEATHS)

    columns |= _follow_up(risk, columns["died"] == 1)
    table = {
        "id": [f"S{row + 1:04}" for row in range(len(hospital))],
        "hospital": [f"hospital{h + 1}" for h in hospital],
    }
    table |= {name: cells(values) for name, values in columns.items()}
    path = folder / "synthetic-pte.csv"
    write_csv(path, list(table), zip(*table.values(), strict=True))
    return path


def _indicators(random: np.random.Generator, hospital: NDArray[np.intp]) -> dict[str, FloatArray]:
    """Each indicator ranks the patients by a blend of shared causes and chance, and hands out values by rank."""
    patients = len(hospital)

    def case_mix(spread: float) -> FloatArray:
        return random.normal(size=patients) + random.normal(0, spread, len(SIZES))[hospital]

    def recorded(missing: int) -> NDArray[np.bool_]:
        return np.asarray(_highest(case_mix(0.5), missing) == 0)

    oldness, severity = case_mix(0.3), case_mix(0.35)
    columns = {"age": _by_rank(oldness, AGES).round()}
    for name, (count, missing, with_age, with_severity) in FLAGS.items():
        known, columns[name] = recorded(missing), np.full(patients, np.nan)
        columns[name][known] = _highest((with_age * oldness + with_severity * severity + case_mix(0.2))[known], count)
    for name, (missing, decimals, with_severity, curve) in NUMBERS.items():
        known, columns[name] = recorded(missing), np.full(patients, np.nan)
        columns[name][known] = _by_rank((with_severity * severity + case_mix(0.15))[known], curve).round(decimals)
    return columns


def _log_odds(columns: dict[str, FloatArray]) -> FloatArray:
    """Invented effects, in the directions of the published scores."""
    x = {name: np.nan_to_num(column, nan=np.nanmedian(column)) for name, column in columns.items()}
    effects = (
        0.03 * x["age"] + 0.2 * (x["age"] > 80) + 0.3 * x["male"],
        1.8 * x["cancer"] + 0.6 * x["heart_failure"] + 0.8 * x["lung_disease"] + 0.7 * x["altered_mental_status"],
        -0.015 * x["systolic_bp"] + 0.5 * (x["systolic_bp"] < 100) + 0.02 * x["pulse"] + 0.4 * (x["pulse"] >= 110),
        0.05 * x["respiratory_rate"] + 0.4 * (x["temperature"] < 36),
        -2.0 * x["calcium"] + 0.2 * (x["calcium"] <= 2.13),
        -0.035 * x["oxygen_saturation"] + 0.2 * (x["oxygen_saturation"] < 90),
    )
    return np.asarray(np.sum(effects, axis=0))


def _follow_up(log_odds: FloatArray, died_early: NDArray[np.bool_]) -> dict[str, FloatArray]:
    """Invented, as are the losses after day 30. Its own draws leave the other columns as they are."""
    random, count = np.random.default_rng(SEED + 1), len(log_odds)
    later = 30 + np.ceil(random.exponential(3000 / np.exp(0.6 * (log_odds - log_odds.mean()))))
    death = np.where(died_early, np.floor(31 * random.random(count) ** 2), later)
    last_seen = np.minimum(30 + np.floor(random.exponential(600, count)), 180)
    return {"days": np.minimum(death, last_seen), "died_in_follow_up": (death <= last_seen) * 1.0}


def _by_rank(tendency: FloatArray, curve: dict[int, float]) -> FloatArray:
    return np.asarray(np.interp(tendency.argsort().argsort() + 0.5, list(curve), list(curve.values())))


def _highest(tendency: FloatArray, count: int) -> FloatArray:
    return ((-tendency).argsort().argsort() < count).astype(np.float64)
