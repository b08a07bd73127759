from pathlib import Path

import pytest

from tests.support import unavailable

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public patient data. CI must have it; elsewhere the tests that need it skip."""
    if not SHARED.is_dir():
        unavailable("the public data in ../shared/data is absent")
    return SHARED
