"""The Cox models that R fits too, on the same rows."""

import numpy as np
import pandas as pd
import yaml

from common.study import load_study
from simulation.simulate import load_pooled
from tests.support import ROOT

STROKE = "rcs(AGE, [50, 69, 77, 88]) + RCONSC + SEX + RSBP + RDELAY + RATRIAL + RVISINF + RDEF2 + RDEF3 + RDEF5 + STYPE"
ROTTERDAM = "size_20_to_50 + size_over_50 + rcs(nodes, [0, 1, 9]) + grade_3"
CASES = {
    "rotterdam": ("rotterdam", "survival", ROTTERDAM),
    "strata": ("rotterdam", "survival", f"{ROTTERDAM} + age + strata(meno)"),
    "stroke": ("stroke_survival", "stroke", STROKE),
    "bladder": ("bladder", "survival", "CHEMO + AGE + SEX + PRIORREC + NOTUM + TUM3CM + TLOCC + GLOCAL"),
}
WHOLE = ["model=cox", "imputation=mean", "split.validation=0", "split.test=0", "distribution=iid"]
SHOWN = 100
"""Evenly spaced patients, whose predicted risks are kept."""


def arguments(folder, shared_data, case):
    name, data, formula = CASES[case]
    study = yaml.load((ROOT / "conf" / "studies" / f"{name}.yaml").read_text(), yaml.BaseLoader)
    (folder / f"{case}.yaml").write_text(yaml.safe_dump(study | {"formulas": {"main": formula}}, sort_keys=False))
    return [f"study={folder / f'{case}.yaml'}", f"data={shared_data / data}", *WHOLE]


def pooled_rows(shared_data, case):
    """With each category as the number of its level, counted from 0."""
    name, data, _ = CASES[case]
    study = load_study(name)
    patients = load_pooled(study, shared_data / data)
    table = pd.DataFrame(patients.values, columns=[one.name for one in study.features])
    shown = table.index.isin(np.linspace(0, len(table) - 1, SHOWN).astype(int))
    return table.assign(time=patients.response[:, 0], ending=patients.outcome, shown=shown * 1)
