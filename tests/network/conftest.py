import logging

import pytest

from common.command import log
from tests.network.deployment import Deployment


@pytest.fixture
def deployment(tmp_path):
    with Deployment(tmp_path) as made:
        yield made


@pytest.fixture
def logged():
    """What the parties in this process print, as a growing list."""
    messages, handler, level = [], logging.Handler(), log.level
    handler.emit = lambda record: messages.append(handler.format(record))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    yield messages
    log.setLevel(level)
    log.removeHandler(handler)
