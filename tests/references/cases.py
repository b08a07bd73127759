"""The models that R fits too, on the same rows."""

import numpy as np
import pandas as pd
import yaml

from common.study import load_study
from simulation.simulate import load_pooled
from tests.support import ROOT

STROKE = (
    "rcs(age, [50, 69, 77, 88]) * consciousness + rcs(systolic_pressure, [120, 150, 170, 210]) + log(delay + 1) + sex"
    " + relevel(syndrome, lacunar) + atrial_fibrillation + visible_infarct + recent_aspirin + leg_deficit"
)
STROKE_SMALL = (
    "rcs(age, [50, 69, 77, 88]) + consciousness + rcs(systolic_pressure, [120, 150, 170, 210]) + log(delay + 1) + sex"
    " + atrial_fibrillation + visible_infarct + recent_aspirin"
)
ICU = (
    "Age + Male + Height + Weight_first + GCS_last + HR_mean + RespRate_mean + Lactate_last + BUN_last + Albumin_min"
    " + Bilirubin_max + PaO2_min + Urine_mean + SysABP_min"
)
CASES = {"stroke": ("stroke_paper", STROKE), "heart": ("heart", "."), "icu": ("icu", ICU)}
WHOLE = ["model=glm", "split.validation=0", "split.test=0"]
MADE_UP = pd.DataFrame(
    {
        "age": [30, 62, 75, 95],
        "sex": ["female", "male", "female", "male"],
        "consciousness": ["alert", "drowsy", "unconscious", "drowsy"],
        "systolic_pressure": [100, 145, 180, 240],
        "delay": [1, 12, 24, 47],
        "syndrome": ["lacunar", "posterior", "total anterior", "partial anterior"],
        "atrial_fibrillation": [0, 1, 0, 1],
        "visible_infarct": [0, 0, 1, 1],
        "recent_aspirin": [1, 0, 0, 1],
        "leg_deficit": ["no", "yes", "not assessable", "yes"],
    }
)


def arguments(folder, shared_data, case):
    name, formula = CASES[case]
    study = yaml.load((ROOT / "conf" / "studies" / f"{name}.yaml").read_text(), yaml.BaseLoader)
    (folder / f"{case}.yaml").write_text(yaml.safe_dump(study | {"formulas": {"main": formula}}, sort_keys=False))
    return [f"study={folder / f'{case}.yaml'}", f"data={shared_data / case}", *WHOLE]


def pooled_rows(shared_data, case):
    """With each category as the number of its level, counted from 0."""
    study = load_study(CASES[case][0])
    patients = load_pooled(study, shared_data / case)
    used = sorted({effect.feature for effect in study.parsed(CASES[case][1]).effects})
    table = pd.DataFrame(patients.values[:, used], columns=[study.features[place].name for place in used])
    sites, sizes = np.unique(patients.sites, return_counts=True)
    return table.assign(y=patients.outcome, large=np.isin(patients.sites, sites[np.argsort(-sizes)[:5]]) * 1)


def made_up_rows():
    study = load_study("stroke_paper")
    codes = {one.name: MADE_UP[one.name].map(one.levels.index) for one in study.features if one.levels}
    return MADE_UP.assign(**codes)[[one.name for one in study.features]]
