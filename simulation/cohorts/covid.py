"""A synthetic COVID-19 cohort in the shape of Nan et al. (2022), section 4.1.1, as two unlike exports."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from common.values import FloatArray
from simulation.cohorts.writing import cells, write_csv

SEED = 2022
CLASSES = ("mild", "severe", "critical")
OPENING = datetime(2020, 1, 20)

# The log-odds at age 58, and their rise with each decade.
COMORBIDITIES = {
    "hypertension": (-1.0, 0.6),
    "coronary_disease": (-2.6, 0.6),
    "diabetes": (-1.9, 0.35),
    "stroke": (-3.4, 0.6),
    "cancer": (-3.5, 0.25),
}

# The usual value, its shift for each unit of illness, the spread between patients and within one, and decimals.
VITAL_SIGNS = {
    "respiratory_rate": (21.0, 1.5, 2.0, 1.8, 0),
    "systolic_bp": (130.0, 1.0, 13.0, 9.0, 0),
    "oxygen_saturation": (95.0, -1.9, 2.0, 1.4, 0),
    "pulse": (86.0, 3.5, 10.0, 7.0, 0),
    "temperature": (37.1, 0.15, 0.4, 0.35, 1),
}

SECOND_HOSPITAL_NAMES = {
    "hypertension": "HTN", "coronary_disease": "CHD", "diabetes": "DM", "stroke": "CVA", "cancer": "Tumour",
    "respiratory_rate": "Resp", "systolic_bp": "SBP", "oxygen_saturation": "SpO2", "pulse": "HR", "temperature": "Temp",
    "white_cells": "WBC", "neutrophils": "NEU", "neutrophil_share": "NEU%", "lymphocytes": "LYM",
    "lymphocyte_share": "LYM%", "monocytes": "MON", "monocyte_share": "MON%", "eosinophils": "EOS",
    "eosinophil_share": "EOS%", "basophils": "BAS", "basophil_share": "BAS%", "red_cells": "RBC", "haemoglobin": "HGB",
    "haematocrit": "HCT", "mcv": "MCV", "mch": "MCH", "mchc": "MCHC", "rdw_cv": "RDW-CV", "rdw_sd": "RDW-SD",
    "platelets": "PLT", "mpv": "MPV", "pdw": "PDW", "p_lcr": "P-LCR", "plateletcrit": "PCT",
}  # fmt: skip
SECOND_HOSPITAL_UNITS = {"temperature": (1.8, 32), "haemoglobin": (0.1, 0), "mchc": (0.1, 0), "haematocrit": (0.01, 0)}


@dataclass(frozen=True)
class _Draws:
    patient: NDArray[np.intp]  # [draws], rising
    minutes: NDArray[np.int64]  # [draws] since admission; some fall outside the study's 48 hours
    values: dict[str, FloatArray]


@dataclass(frozen=True)
class _Hospital:
    admitted: list[datetime]
    age: FloatArray
    male: NDArray[np.bool_]
    history: dict[str, FloatArray]
    severity: NDArray[np.intp]
    blood: _Draws
    vitals: _Draws

    def times(self, draws: _Draws) -> list[datetime]:
        pairs = zip(draws.patient, draws.minutes.tolist(), strict=True)
        return [self.admitted[patient] + timedelta(minutes=minutes) for patient, minutes in pairs]


def write(folder: Path) -> Path:
    """Write each hospital's export into a folder of its own, as the `covid` study's example describes."""
    random, root = np.random.default_rng(SEED), folder / "synthetic-covid"
    _write_first(_hospital(random, patients=1012, mean_age=56, sicker=-0.1), root / "hospital1")
    _write_second(_hospital(random, patients=1642, mean_age=60, sicker=0.1), root / "hospital2")
    return root


def _hospital(random: np.random.Generator, patients: int, mean_age: float, sicker: float) -> _Hospital:
    """One hidden degree of illness drives the class, the blood counts and the vital signs. All effects are invented."""
    age = random.normal(mean_age, 14, patients).clip(18, 97).round()
    male, decades = random.random(patients) < 0.51, (age - 58) / 10
    history = {
        name: (base + slope * decades + random.logistic(size=patients) > 0).astype(np.float64)
        for name, (base, slope) in COMORBIDITIES.items()
    }
    illness = sicker + 0.25 * decades + 0.2 * (male - 0.5) + 0.25 * (sum(history.values()) - 0.6)
    illness += random.normal(0, 0.85, patients)
    severity = np.digitize(illness + 0.08 * decades + random.normal(0, 0.35, patients), [0.15, 1.35])
    admitted = [OPENING + timedelta(minutes=minutes) for minutes in random.integers(0, 60 * 24 * 50, patients).tolist()]
    history = {name: _blanked(random, flags, 0.04) for name, flags in history.items()}
    return _Hospital(admitted, age, male, history, severity, _blood(random, illness, male), _vitals(random, illness))


def _schedule(random: np.random.Generator, patients: int, mean: float) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    patient = np.repeat(np.arange(patients), random.poisson(mean, patients))
    minutes = random.integers(-120, 56 * 60, len(patient))
    return patient, minutes[np.lexsort((minutes, patient))]


def _blood(random: np.random.Generator, illness: FloatArray, male: NDArray[np.bool_]) -> _Draws:
    """The 24 items of a blood count, which agree with each other as an analyser's do."""
    patient, minutes = _schedule(random, len(illness), 1.8)

    def around(median: float, with_illness: float, spread: float) -> FloatArray:
        own = with_illness * illness + random.normal(0, spread, len(illness))
        return np.asarray(median * np.exp(own[patient] + random.normal(0, spread / 3, len(patient))))

    counts = {
        "neutrophil": around(3.9, 0.27, 0.35),
        "lymphocyte": around(1.15, -0.3, 0.3),
        "monocyte": around(0.44, -0.03, 0.3),
        "eosinophil": around(0.05, -0.55, 0.8),
        "basophil": around(0.02, -0.05, 0.5),
    }
    white = np.sum(list(counts.values()), axis=0)
    red, mcv, mchc = around(3.95, -0.025, 0.1) * (1 + 0.1 * male[patient]), around(90, 0, 0.045), around(338, 0, 0.025)
    platelets, mpv, rdw = around(215, -0.1, 0.3), around(10.4, 0.02, 0.07), around(12.8, 0.02, 0.06)
    fine = {"white_cells": white, "red_cells": red, "plateletcrit": platelets * mpv / 1e4}
    fine |= {f"{name}s": count for name, count in counts.items()}
    coarse = {f"{name}_share": 100 * count / white for name, count in counts.items()}
    coarse |= {"haemoglobin": red * mcv * mchc / 1000, "haematocrit": red * mcv / 10, "mcv": mcv, "mchc": mchc}
    coarse |= {"mch": mcv * mchc / 1000, "rdw_cv": rdw, "rdw_sd": rdw * mcv / 27.5, "platelets": platelets, "mpv": mpv}
    coarse |= {"pdw": mpv * around(1.17, 0, 0.06), "p_lcr": (8.2 * mpv - 57).clip(5, 65)}
    values = {name: column.round(2 if name in fine else 1) for name, column in (fine | coarse).items()}
    gaps = {name: 0.3 if name in ("pdw", "p_lcr", "plateletcrit", "rdw_sd") else 0.05 for name in values}
    return _Draws(patient, minutes, {name: _blanked(random, column, gaps[name]) for name, column in values.items()})


def _vitals(random: np.random.Generator, illness: FloatArray) -> _Draws:
    patient, minutes = _schedule(random, len(illness), 6)
    values = {}
    for name, (usual, with_illness, between, within, decimals) in VITAL_SIGNS.items():
        own = _blanked(random, usual + with_illness * illness + random.normal(0, between, len(illness)), 0.12)
        column = (own[patient] + random.normal(0, within, len(patient))).round(decimals)
        column = column.clip(max=100) if name == "oxygen_saturation" else column
        values[name] = _blanked(random, np.where(random.random(len(patient)) < 0.003, 0, column), 0.15)  # a loose probe
    return _Draws(patient, minutes, values)


def _blanked(random: np.random.Generator, values: FloatArray, share: float) -> FloatArray:
    return np.where(random.random(len(values)) < share, np.nan, values)


def _write_first(hospital: _Hospital, folder: Path) -> None:
    ids = [f"SA{number + 1:04}" for number in range(len(hospital.age))]
    table = {"patient": ids, "admitted": [str(time) for time in hospital.admitted], "age": cells(hospital.age)}
    table |= {"male": cells(hospital.male), "severity": [CLASSES[level] for level in hospital.severity]}
    table |= {name: cells(flags) for name, flags in hospital.history.items()}
    write_csv(folder / "patients.csv", list(table), zip(*table.values(), strict=True))
    rows = [
        (ids[patient], str(time), name, text)
        for draws in (hospital.blood, hospital.vitals)
        for times in [hospital.times(draws)]
        for name, values in draws.values.items()
        for patient, time, text in zip(draws.patient, times, cells(values), strict=True)
        if text
    ]
    write_csv(folder / "measurements.csv", ["patient", "taken", "item", "result"], sorted(rows))


def _write_second(hospital: _Hospital, folder: Path) -> None:
    ids = [f"SB{number + 1:04}" for number in range(len(hospital.age))]
    blood, vitals, style = hospital.blood, hospital.vitals, "%d/%m/%Y %H:%M"

    def save(file: str, table: dict[str, list[str]], measured: dict[str, FloatArray]) -> None:
        for name, values in measured.items():
            factor, offset = SECOND_HOSPITAL_UNITS.get(name, (1, 0))
            table[SECOND_HOSPITAL_NAMES[name]] = [text.replace(".", ",") for text in cells(values * factor + offset)]
        write_csv(folder / file, list(table), zip(*table.values(), strict=True), separator=";")

    table = {"MRN": ids, "Admitted": [time.strftime(style) for time in hospital.admitted], "Age": cells(hospital.age)}
    table |= {"Sex": ["M" if male else "F" for male in hospital.male], "WHO class": cells(hospital.severity + 1)}
    for name, flags in hospital.history.items():
        table[SECOND_HOSPITAL_NAMES[name]] = [{"1": "Y", "0": "N", "": "NA"}[text] for text in cells(flags)]
    save("admissions.csv", table, {})
    once = [
        ids[patient] * new
        for patient, new in zip(blood.patient, (np.diff(blood.patient, prepend=-1) > 0).tolist(), strict=True)
    ]
    save(
        "blood-counts.csv",
        {"MRN": once, "Drawn": [time.strftime(style) for time in hospital.times(blood)]},
        blood.values,
    )
    every = [ids[patient] for patient in vitals.patient]
    save("vital-signs.csv", {"MRN": every, "Minutes": cells(vitals.minutes)}, vitals.values)
