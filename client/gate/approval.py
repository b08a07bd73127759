"""What a hospital's operator has agreed to, and whether a plan falls within it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt

from common import formats
from common.files import changing, write_atomically
from common.protocol.certificates import fingerprint, from_text
from common.protocol.plan import Plan, Role
from common.protocol.policy import Reason, Refusal
from common.settings import Settings, Split
from common.values import Value

APPROVALS_FILE, PROPOSAL_FILE = "approvals.json", "proposal.json"


class Scope(Value):
    """What must be the same in a plan as in its approval."""

    study: str
    roster: dict[str, tuple[Role, str]]
    split: Split

    @classmethod
    def of(cls, plan: Plan) -> Scope:
        roster = {
            name: (member.role, fingerprint(from_text(member.certificate))) for name, member in plan.roster.items()
        }
        return cls(study=plan.study.digest, roster=roster, split=plan.settings.split)


def _fixed(settings: Settings) -> dict[str, Any]:
    """All but those that an approval gives a range or a ceiling for."""
    tree_size = {"max_depth", "max_bin"}
    free: dict[str, Any] = {"candidates": {"__all__": {"model": tree_size}}, "ranking": tree_size}
    return settings.model_dump(exclude=free | dict.fromkeys(("seed", "folds"), True))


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
    settings: Settings | None = None
    """None in format 1. Such an approval covers no run: its operator never agreed that hospitals see the totals."""
    saved_model: str | None = None
    """Its digest."""
    runs: NonNegativeInt = 0
    used: tuple[str, ...] = ()
    """The runs that it has covered so far, each with its plan's digest, since the coordinator chooses their names."""

    @classmethod
    def of(cls, plan: Plan, data: bytes) -> Approval:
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
            settings=settings,
            saved_model=plan.saved and plan.saved.digest(),
            runs=1,
        )

    def covers(self, needed: Approval) -> bool:
        """Apart from the data, which is not read until this holds, and from the number of runs."""
        return (
            self.scope == needed.scope
            and self.seeds[0] <= needed.seeds[0] <= needed.seeds[1] <= self.seeds[1]
            # Folds of hospitals make a run unchecked. Without them, the other hospitals would see the totals.
            and (needed.folds == self.folds or (needed.folds == 0 and self.folds != "hospitals"))
            and needed.max_depth <= self.max_depth
            and needed.max_bin <= self.max_bin
            and self.settings is not None
            and needed.settings is not None
            and _fixed(needed.settings) == _fixed(self.settings)
            and needed.saved_model == self.saved_model
        )


class Approvals(Value):
    format: int = formats.APPROVALS.version
    approvals: list[Approval] = Field(default_factory=list)


class Proposal(Value):
    """The last plan that lacked approval."""

    format: int = formats.PROPOSAL.version
    plan: Plan


def _stored(folder: Path) -> Approvals:
    path = folder / APPROVALS_FILE
    return formats.APPROVALS.read(path, Approvals) if path.exists() else Approvals()


def read_approvals(folder: Path) -> tuple[Approval, ...]:
    return tuple(_stored(folder).approvals)


def record(folder: Path, approval: Approval) -> None:
    with changing(folder / APPROVALS_FILE, lambda: _stored(folder)) as stored:
        stored.approvals.append(approval)


def _counted_as(plan: Plan, run: str) -> str:
    return f"{run} {plan.digest().hex()[:32]}"


def _open_to(approvals: Iterable[Approval], plan: Plan, run: str) -> list[Approval]:
    needed, run = Approval.of(plan, b""), _counted_as(plan, run)
    return [one for one in approvals if one.covers(needed) and (run in one.used or len(one.used) < one.runs)]


def approved_data(folder: Path, plan: Plan, run: str) -> set[str]:
    """The fingerprints of the data for which this run is approved."""
    return {approval.data for approval in _open_to(read_approvals(folder), plan, run)}


def count_run(folder: Path, plan: Plan, run: str, data: bytes) -> None:
    """Once, however often it is resumed."""
    with changing(folder / APPROVALS_FILE, lambda: _stored(folder)) as stored:
        approvals = stored.approvals
        if not (usable := [one for one in _open_to(approvals, plan, run) if one.data == data.hex()]):
            raise Refusal(Reason.NOT_APPROVED)
        run = _counted_as(plan, run)
        if not any(run in one.used for one in usable):
            approvals[approvals.index(usable[0])] = usable[0].model_copy(update={"used": (*usable[0].used, run)})


def keep_proposal(folder: Path, plan: Plan) -> bool:
    """Whether it is new."""
    path, text = folder / PROPOSAL_FILE, Proposal(plan=plan).model_dump_json().encode()
    if is_new := not path.exists() or path.read_bytes() != text:
        write_atomically(path, text)
    return is_new
