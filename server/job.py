"""What the coordinator is asked to do, and what it hands back."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from common.errors import ConsiliumError
from common.models.predictors import Model
from common.models.saved import SavedModel
from common.parts import Part
from common.protocol.plan import Member
from common.settings import Settings
from common.study import Study
from server.results import RESULTS_FILE, Performance, Results


@dataclass(frozen=True)
class Job:
    study: Study
    settings: Settings
    roster: Mapping[str, Member]
    out: Path
    wait_s: float
    saved: SavedModel | None = None
    """A model to judge without training."""
    baselines: Mapping[str, Model] = field(default_factory=dict)
    """Models trained elsewhere, to be judged on the same patients."""
    simulated: str | None = None
    report: bool = True
    stateless_hospitals: bool = False
    """Whether hospitals keep nothing but `Context.state` between messages."""
    invited: tuple[str, ...] = ()
    """Those that belong in the roster, and have yet to join."""
    progress: Callable[[str, int, int], None] = lambda *_: None


@dataclass(frozen=True)
class FinishedRun:
    results: Results
    exact: dict[str, dict[Part, Performance]]
    """In a simulation, every predictor's metrics with nothing hidden, for means over many runs. Never written."""


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """A run never overwrites another's results, finished or not."""
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ConsiliumError(f"Another run is writing to {out}. Choose another `out`.") from None
    try:
        if (out / RESULTS_FILE).exists():
            raise ConsiliumError(f"{out} already holds a finished run. Choose another `out`.")
        yield
    finally:
        with suppress(PermissionError):  # On Windows, releasing it removes it.
            (out / ".lock").unlink(missing_ok=True)
        lock.release()
        if not any(out.iterdir()):
            out.rmdir()
