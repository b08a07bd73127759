"""Whether the hospital takes part in a run."""

from client.cohort import Cohort
from client.gate.approval import approved_data, keep_proposal
from client.gate.packages import require_packages
from client.site import Site
from common.models.limits import check_run_size
from common.protocol.certificates import from_text
from common.protocol.plan import Plan
from common.protocol.policy import Reason, Refusal
from common.protocol.questions.session import Open
from common.protocol.safe_bounds import beyond_safe_bounds


def require_acceptable(site: Site, plan: Plan) -> None:
    """Whatever the operator may approve."""
    member = plan.roster.get(site.name)
    if member is None or from_text(member.certificate) != site.identity.certificate:
        raise Refusal(Reason.KEYS)
    if objection := site.policy().objection(plan):
        raise Refusal(objection)
    check_run_size(plan.study, plan.settings)
    if not site.simulated and (plan.baselines or beyond_safe_bounds(plan.study, plan.settings, plan.saved)):
        raise Refusal(Reason.UNSAFE)


def admit(site: Site, opening: Open, earlier: Cohort | None) -> Cohort:
    """The run's patients, if the policy and an approval allow it. New keys for the same run do not read them again."""
    require_acceptable(site, plan := opening.plan)
    approved = None if site.simulated else approved_data(site.folder, plan, opening.run)
    if approved == set():
        keep_proposal(site.folder, plan)
        raise Refusal(Reason.NOT_APPROVED)
    require_packages(plan)
    if earlier and (earlier.run, earlier.plan.digest()) == (opening.run, plan.digest()):
        patients = earlier.patients
    else:
        patients = site.patients(plan.study, plan.settings.split.column)
    cohort = Cohort(site, opening.run, plan, patients)
    if approved and cohort.fingerprint.hex() not in approved:
        keep_proposal(site.folder, plan)
        raise Refusal(Reason.DATA_CHANGED)
    return cohort
