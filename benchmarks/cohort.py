"""Synthetic patients for timing: a third of the variables are flags, and a tenth of the values are missing."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def generate(patients: int, variables: int, classes: int = 2) -> tuple[NDArray[np.float32], NDArray[np.int16]]:
    random, flags = np.random.default_rng(0), variables // 3
    values = random.standard_normal((variables, patients), np.float32)
    values[:flags] = values[:flags] > random.uniform(0, 1.3, (flags, 1))
    risk = random.normal(0, 1.5 / variables**0.5, variables).astype(np.float32) @ values
    risk += values[-1] * values[-2] / 2 + np.abs(values[-3]) + random.logistic(size=patients)
    outcome = np.searchsorted(np.quantile(risk, [0.8] if classes == 2 else [0.5, 0.8]), risk).astype(np.int16)
    values[random.random(values.shape, np.float32) < 0.1] = np.nan
    return values.T, outcome


def study_for(variables: int, classes: int = 2) -> dict[str, Any]:
    return {
        "name": "benchmark",
        "synthetic": True,
        "outcome": {"column": "outcome", "classes": [str(number) for number in range(classes)]},
        "variables": {f"v{i}": {"type": "flag" if i < variables // 3 else "number"} for i in range(variables)},
    }


def write_files(folder: Path, patients: int, variables: int) -> tuple[Path, Path]:
    """A study file and a CSV file, with four decimals."""
    import pyarrow as pa
    import pyarrow.csv

    from common.yamlfile import write_yaml

    (values, outcome), study = generate(patients, variables), study_for(variables)
    columns = [pa.array(column.astype(np.float64).round(4), from_pandas=True) for column in values.T]
    paths = folder / f"study-{variables}.yaml", folder / f"patients-{patients}x{variables}.csv"
    write_yaml(paths[0], study)
    pyarrow.csv.write_csv(pa.table([*columns, outcome], names=[*study["variables"], "outcome"]), paths[1])
    return paths
