"""A study that the coordinator has sent, and how far this hospital's operator has come with it."""

from functools import lru_cache
from pathlib import Path

from client.gate.admission import require_acceptable
from client.gate.approval import approved_data, keep_proposal, read_approvals
from client.site import PROPOSED_STUDY, Site
from common import formats
from common.command import log
from common.errors import ConsiliumError
from common.files import write_atomically
from common.models.limits import check_study_size
from common.protocol.questions.session import Propose, Readiness
from common.study import Study
from common.values import Value
from common.yamlfile import yaml_text

_LAST_CHECK_FILE = "checked.json"


class LastCheck(Value):
    format: int = formats.LAST_CHECK.version
    study: str
    """The digest of the last one that the data passed."""


def note_check(folder: Path, study: Study) -> None:
    write_atomically(folder / _LAST_CHECK_FILE, LastCheck(study=study.digest).model_dump_json())


def _is_checked(folder: Path, study: Study) -> bool:
    path = folder / _LAST_CHECK_FILE
    if any(one.scope.study == study.digest for one in read_approvals(folder)):
        return True
    return path.exists() and formats.LAST_CHECK.read(path, LastCheck).study == study.digest


def _keep_study(site: Site, study: Study) -> None:
    path, content = site.folder / PROPOSED_STUDY, study.model_dump(mode="json", exclude_defaults=True)
    text = yaml_text({"format": formats.STUDY.version} | content).encode()
    if not path.exists() or path.read_bytes() != text:
        write_atomically(path, text)
        log.info(
            "%s has been sent the study %s. Map the data to it with `python -m client draft` and `check`.",
            site.name,
            study.name,
        )


@lru_cache(maxsize=1)
def _warn_once(text: str) -> None:
    log.warning("%s", text)


def readiness(site: Site, proposed: Propose) -> Readiness:
    """Whether a study fits the data would tell of the patients, so only the operator's own check counts."""
    plan, study = proposed.plan, proposed.plan.study if proposed.plan else proposed.study
    check_study_size(study)
    _keep_study(site, study)
    try:
        site.policy()
    except ConsiliumError as error:  # Its operator is in the middle of mapping the data.
        _warn_once(str(error))
        return Readiness(checked=False, approved=False)
    if plan:
        require_acceptable(site, plan)
        if approved_data(site.folder, plan, proposed.run or ""):
            return Readiness(checked=True, approved=True)
    if plan and keep_proposal(site.folder, plan):
        log.info("A run of %s awaits approval: python -m client approve --site %s", study.name, site.folder.name)
    return Readiness(checked=_is_checked(site.folder, study), approved=False)
