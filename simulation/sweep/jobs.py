"""One job of many: run in a worker process, with its failure kept as a value so that the others go on."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from common.command import explain_failure, log
from common.errors import ConsiliumError
from common.models.limits import check_run_size
from common.parts import Part
from common.values import Value
from server.job import FinishedRun, claimed
from server.results import Performance, Results
from simulation.sweep.workers import serve

if TYPE_CHECKING:
    from client.data.patients import Patients

_last_read: dict[object, Patients] = {}


class Record(Value):
    number: int
    overrides: tuple[str, ...]
    """What was typed for this job, as KEY=VALUE."""
    error: str | None = None
    results: Results | None = None
    exact: dict[str, dict[Part, Performance]] | None = None
    """Hides nothing, so it is never written to `out`."""


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


@contextmanager
def fresh(out: Path) -> Iterator[None]:
    with claimed(out):
        if any(not path.name.startswith(".") for path in out.iterdir()):
            raise ConsiliumError(f"{out} is not empty. Choose another `out`.")
        yield


def _simulate(values: Mapping[str, Any], report: bool) -> FinishedRun:
    from server.commands.configuration import validated
    from simulation.simulate import SimulationConfig, load_pooled, simulate

    config = validated(SimulationConfig, values)
    if config.data is not None and config.study is None:
        return simulate(config, report=report)
    study, _ = config.study_and_model()
    settings = config.settings(test_hospitals=config.test_sites > 0)
    check_run_size(study, settings)
    column = settings.split.column
    if (source := (config.study, config.saved_model, config.data, column)) not in _last_read:
        _last_read.clear()
        _last_read[source] = load_pooled(study, config.data, column)
    return simulate(config, patients=_last_read[source], report=report)


def run_job(number: int, overrides: Sequence[str], values: Mapping[str, Any], parent: int, *, report: bool) -> Record:
    """`parent` is the command's process."""
    serve(parent)
    record, level = Record(number=number, overrides=tuple(overrides)), log.level
    log.setLevel(logging.ERROR)  # The summary gives each warning once.
    try:
        outcome = _simulate(values, report)
        record = record.model_copy(update={"results": outcome.results, "exact": outcome.exact})
    except (ConsiliumError, OSError) as error:
        record = record.model_copy(update={"error": explain_failure(error)})
    except Exception as error:
        record = record.model_copy(update={"error": f"Unexpected {type(error).__name__}: {error}"})
    finally:
        log.setLevel(level)
    sys.stderr.write(f"Job {number} {'failed' if record.error else 'done'}: {' '.join(overrides)}\n")
    return record


def failures(records: Sequence[Record]) -> list[str]:
    return [f"Job {one.number} ({' '.join(one.overrides)}): {one.error}" for one in records if one.error]
