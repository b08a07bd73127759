"""python -m tests.references.write DATA [SCRIPT]: has R write its figures again. It needs rms, mice and jsonlite."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.references import cases, survival_cases

SCRIPTS = {"references.R": "r.json", "survival.R": "survival.json"}

if __name__ == "__main__":
    here, data = Path(__file__).parent, Path(sys.argv[1])
    tables = {case: cases.pooled_rows(data, case) for case in cases.CASES} | {"made_up": cases.made_up_rows()}
    tables |= {f"survival_{case}": survival_cases.pooled_rows(data, case) for case in survival_cases.CASES}
    with TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.to_csv(Path(folder) / f"{name}.csv", index=False)
        for script in sys.argv[2:] or SCRIPTS:
            subprocess.run(["Rscript", here / script, folder, here / SCRIPTS[script]], check=True)
