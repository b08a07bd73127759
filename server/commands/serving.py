"""Coordinating the hospitals that are enrolled in a network folder."""

from dataclasses import replace

from flwr.serverapp import Grid

from common.addresses import address_in_force
from common.command import log
from common.errors import ConsiliumError
from common.models.limits import check_run_size
from common.privacy.lanes import MAX_HOSPITALS
from common.protocol.certificates import Identity, check_issued, to_text
from common.protocol.plan import Member
from common.protocol.safe_bounds import require_safe_bounds
from server.app import coordinate
from server.commands import terminal
from server.commands.configuration import ServerConfig
from server.federation.attendance import HospitalLost
from server.federation.checkpoint import CHECKPOINT_FILE
from server.federation.enrolment import Authority
from server.federation.grid import GrpcGrid
from server.federation.messenger import Declined
from server.job import Job, claimed


def check_roster_size(count: int) -> None:
    if count > MAX_HOSPITALS:
        raise ConsiliumError(f"A run takes at most {MAX_HOSPITALS} hospitals, and this one has {count}.")


def job_for(config: ServerConfig) -> Job:
    authority = Authority(config.network)
    authority.settings()
    study, saved = config.study_and_model()
    enrolled = authority.enrolled()
    names = sorted({*(enrolled if config.hospitals is None else config.hospitals), *config.test_hospitals})
    check_roster_size(len(names))
    authority.require(names)
    only_judges = saved and not config.update
    testers = names if only_judges else config.test_hospitals
    if not names or (not only_judges and set(names) == set(testers)):
        raise ConsiliumError("No hospital is left to train. Enrol one with `python -m server sign`.")
    for name in names:
        check_issued(enrolled[name], authority.certificate())
    roster = {
        name: Member(role="test" if name in testers else "train", certificate=to_text(enrolled[name])) for name in names
    }
    settings = config.settings(test_hospitals=bool(testers))
    check_run_size(study, settings)
    require_safe_bounds(study, settings, saved)
    return Job(study, settings, roster, config.out, config.wait_s, saved)


def run_and_report(grid: Grid, job: Job) -> None:
    try:
        with terminal.progress_bar() as progress:
            outcome = coordinate(grid, replace(job, progress=progress))
    except (HospitalLost, Declined, KeyboardInterrupt):
        if (job.out / CHECKPOINT_FILE).exists():
            log.info("The work so far is saved. To resume, run the same command with out=%s", job.out)
        raise
    terminal.print_results(outcome.results, job.out)


def serve(config: ServerConfig) -> None:
    job, authority = job_for(config), Authority(config.network)
    file, identity = authority.settings(), Identity.read(authority.folder)
    listen = address_in_force("CONSILIUM_LISTEN", file.listen)
    with claimed(job.out), GrpcGrid(identity, listen, authority.is_enrolled, file.keepalive_s) as grid:
        log.info("Listening on %s for %s.", listen, ", ".join(job.roster))
        run_and_report(grid, job)
