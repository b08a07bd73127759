"""A command owns its process. A call is a guest in someone else's, and leaves it as it was."""

import asyncio
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from common.command import log


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Results are the same as a command's only so. Our networks ask for it when they are first loaded."""
    before = sys.modules["torch"].get_num_threads() if "torch" in sys.modules else None
    if before:
        sys.modules["torch"].set_num_threads(1)
    try:
        yield
    finally:
        if threads := before or getattr(sys.modules.get("common.models.networks"), "USUAL_THREADS", None):
            sys.modules["torch"].set_num_threads(threads)


@contextmanager
def beside_any_loop() -> Iterator[None]:
    """A notebook's event loop would forbid the coordinator's. On another thread, no interrupt would come."""
    running = asyncio._get_running_loop()
    if task := running and asyncio.current_task():
        asyncio._leave_task(running, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(running)
        if running and task:
            asyncio._enter_task(running, task)


@contextmanager
def beside_any_hydra() -> Iterator[None]:
    """The caller may be a Hydra application itself."""
    from hydra.core.global_hydra import GlobalHydra

    theirs, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        yield
    finally:
        GlobalHydra.instance().hydra = theirs


@contextmanager
def showing_the_log() -> Iterator[None]:
    """Unless the caller has said where logs go. Whoever coordinates must see whom the run waits for."""
    handler, level = logging.StreamHandler(), log.level
    if not log.hasHandlers():
        log.addHandler(handler)
        log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
