"""python -m tests.references.write DATA: has R write r.json again. It needs R's rms, mice and jsonlite."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.references.cases import CASES, made_up_rows, pooled_rows

if __name__ == "__main__":
    here = Path(__file__).parent
    with TemporaryDirectory() as folder:
        for case in CASES:
            pooled_rows(Path(sys.argv[1]), case).to_csv(Path(folder) / f"{case}.csv", index=False)
        made_up_rows().to_csv(Path(folder) / "made_up.csv", index=False)
        subprocess.run(["Rscript", here / "references.R", folder, here / "r.json"], check=True)
