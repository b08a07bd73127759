import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from client.data.load import load_patients
from client.data.mapping import DataMapping
from common.study import Study
from tests.network.processes import free_port
from tests.support import unavailable


@pytest.fixture(scope="session")
def postgres():
    """The URL of a server of our own, on loopback. It refuses to run as root."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not found:
        unavailable("PostgreSQL is not installed")
    programs, port, user = Path(found[0]).resolve().parent, free_port(), "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--auth=trust", "--username=tester", "--encoding=UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start")
        try:
            yield f"postgresql+psycopg2://tester@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


@pytest.fixture
def load(tmp_path):
    """Write the files, and load them under a study with these variables and the outcome `y`."""

    def load(variables, files, study=None, options=None, **mapping):
        files = files if isinstance(files, dict) else {"p.csv": files}
        for name, content in files.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        variables = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in variables.items()}
        content = {"name": "t", "outcome": {"column": "y", "classes": [0, 1]}, "variables": variables} | (study or {})
        place = {} if "query" in mapping else {"file": next(iter(files), None)}
        site = DataMapping.model_validate(place | mapping)
        return load_patients(Study.model_validate(content), site, tmp_path, **(options or {}))

    return load
