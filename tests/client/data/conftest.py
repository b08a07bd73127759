import pytest

from client.data.load import load_patients
from client.data.mapping import DataMapping
from common.study import Study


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
