"""What a hospital's operator has agreed to, and whether a plan falls within it."""

from datetime import UTC, datetime
from pathlib import Path

from common import formats
from common.files import write_atomically
from common.protocol.certificates import fingerprint, from_text
from common.protocol.plan import Plan, Role
from common.settings import Split
from common.values import Value

APPROVALS_FILE, PROPOSAL_FILE = "approvals.json", "proposal.json"


class Scope(Value):
    """What must be the same in a plan as in its approval."""

    study: str
    roster: dict[str, tuple[Role, str]]
    split: Split

    @classmethod
    def of(cls, plan: Plan) -> "Scope":
        roster = {
            name: (member.role, fingerprint(from_text(member.certificate))) for name, member in plan.roster.items()
        }
        return cls(study=plan.study.digest, roster=roster, split=plan.settings.split)


class Approval(Value):
    time: datetime
    study_name: str
    scope: Scope
    data: str
    seeds: tuple[int, int]
    folds: int | str
    max_depth: int
    max_bin: int
    exact: bool
    """Whether exact totals over training patients are allowed. Approving a private_trees run does not allow them."""

    @classmethod
    def of(cls, plan: Plan, data: bytes) -> "Approval":
        """The narrowest approval of this plan."""
        settings = plan.settings
        return cls(
            time=datetime.now(UTC),
            study_name=plan.study.name,
            scope=Scope.of(plan),
            data=data.hex(),
            seeds=(settings.seed, settings.seed),
            folds=settings.folds,
            max_depth=max((model.max_depth for model in settings.tree_models), default=0),
            max_bin=max((model.max_bin for model in settings.tree_models), default=0),
            exact=not settings.private,
        )

    def covers(self, needed: "Approval") -> bool:
        """Apart from the data, which is not read until this holds."""
        return (
            self.scope == needed.scope
            and self.seeds[0] <= needed.seeds[0] <= needed.seeds[1] <= self.seeds[1]
            and needed.folds in (0, self.folds)
            and needed.max_depth <= self.max_depth
            and needed.max_bin <= self.max_bin
            and needed.exact <= self.exact
        )


class Approvals(Value):
    format: int = formats.APPROVALS.version
    approvals: tuple[Approval, ...] = ()


class Proposal(Value):
    """The last plan that was refused for want of approval."""

    format: int = formats.PROPOSAL.version
    plan: Plan


def read_approvals(folder: Path) -> tuple[Approval, ...]:
    path = folder / APPROVALS_FILE
    return formats.APPROVALS.read(path, Approvals).approvals if path.exists() else ()


def record(folder: Path, approval: Approval) -> None:
    approvals = Approvals(approvals=(*read_approvals(folder), approval))
    write_atomically(folder / APPROVALS_FILE, approvals.model_dump_json(indent=1))


def approved_data(folder: Path, plan: Plan) -> set[str]:
    """The fingerprints of the data for which this plan is approved."""
    needed = Approval.of(plan, b"")
    return {approval.data for approval in read_approvals(folder) if approval.covers(needed)}


def keep_proposal(folder: Path, plan: Plan) -> None:
    write_atomically(folder / PROPOSAL_FILE, Proposal(plan=plan).model_dump_json())
