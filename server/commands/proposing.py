"""Proposing a run, and waiting until every hospital has joined and approved it."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from flwr.serverapp import Grid

from common.command import log
from common.errors import ConsiliumError
from common.protocol.certificates import from_text, roster_fingerprint
from common.protocol.questions.session import Propose, Readiness
from server.federation.checkpoint import CHECKPOINT_FILE, Checkpoint
from server.federation.enrolment import Authority
from server.federation.messenger import Dropped, Messenger, envelope
from server.job import Job
from server.run import agree_plan

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 20.0
"""Between questions, each of which is a line in a hospital's audit log."""
_FIRST_NOTICE_S = 3.0
_INVITED, _AWAY = "invited", "joined, but not connected"
_UNCHECKED, _CHECKED = "joined, and yet to check its data", "joined, checked"
_UNAPPROVED, _READY = "joined, checked, and yet to approve", "joined, checked, approved"


class _Lobby:
    """For the hospitals that are enrolled so far."""

    def __init__(self, grid: Grid, job: Job, *, has_changed: bool = False) -> None:
        self.job, self._has_changed = job, has_changed
        self._whole: Propose | None = None
        self._messenger = Messenger(grid, job.roster, job.wait_s)
        self.attendance = self._messenger.attendance

    def _proposal(self) -> Propose:
        job = self.job
        # A hospital that was just removed is likely to be invited again.
        is_short = self._has_changed and any(
            one.min_sites > len(job.roster) for one in self.attendance.policies.values()
        )
        if job.invited or is_short or len(self.attendance.nodes) < len(job.roster):
            return Propose(study=job.study)
        if self._whole is None:
            plan = agree_plan(job, self.attendance.policies)
            (checkpoint := Checkpoint(job.out / CHECKPOINT_FILE, plan.digest())).load()  # A resumed run counts once.
            self._whole = Propose(study=job.study, plan=plan, run=checkpoint.run)
        return self._whole

    def states(self) -> dict[str, str]:
        states, proposal = (
            dict.fromkeys(self.job.invited, _INVITED) | dict.fromkeys(self.job.roster, _AWAY),
            self._proposal(),
        )
        with suppress(Dropped, ValueError):
            for name, (reply, _) in self._messenger.ask(
                dict.fromkeys(self.attendance.nodes, envelope(proposal))
            ).items():
                ready = Readiness.model_validate(reply.stated)
                if not ready.checked:
                    states[name] = _UNCHECKED
                else:
                    states[name] = _READY if ready.approved else _UNAPPROVED if proposal.plan else _CHECKED
        return dict(sorted(states.items()))


def _show(states: Mapping[str, str]) -> None:
    width = max(map(len, states))
    late = [name for name, state in states.items() if state not in (_READY, _CHECKED)]
    lines = "".join(f"\n  {name:{width}}  {state}" for name, state in states.items())
    log.info("Waiting for %s.%s", ", ".join(late) or "enough hospitals for their policies", lines)


def await_approval(grid: Grid, authority: Authority, current_job: Callable[[], Job], approval_s: float) -> Job:
    """People get `approval_s`. Where all is approved but for hospitals that are away, those get `wait_s`."""
    lobby, started, members = _Lobby(grid, current_job()), time.monotonic(), authority.members()
    shown, present, ask_at, needs_people, has_fingerprint = dict[str, str](), set[str](), started, False, False
    while True:
        if members != (members := authority.members()):
            try:
                lobby, has_fingerprint = _Lobby(grid, current_job(), has_changed=True), False
            except ConsiliumError as error:
                log.warning("%s", error)
            needs_people = True
        absent, now = lobby.attendance.absent(), time.monotonic()
        if present == (present := set(lobby.attendance.nodes)) and now < ask_at:
            time.sleep(0.02)
            continue
        states, waited = lobby.states(), now - started
        ask_at = now + min(max(waited / 60, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)
        if set(states.values()) == {_READY}:
            if shown:
                log.info("All have approved.")
            return lobby.job
        needs_people = needs_people or bool({_INVITED, _UNCHECKED, _UNAPPROVED} & set(states.values()))
        if states != shown and (needs_people or waited > _FIRST_NOTICE_S):
            _show(shown := states)
        if not (absent or lobby.job.invited or has_fingerprint) and needs_people:
            has_fingerprint, roster = True, [from_text(one.certificate) for one in lobby.job.roster.values()]
            log.info(
                "The roster's fingerprint is %s. Each hospital sees it in `approve`.",
                roster_fingerprint(authority.certificate(), roster),
            )
        if waited > (approval_s if needs_people else lobby.job.wait_s):
            if not needs_people:
                raise lobby.attendance.lost(absent or states)
            late = "; ".join(f"{name}: {state}" for name, state in states.items() if state not in (_READY, _CHECKED))
            raise ConsiliumError(
                f"Not all were ready within {approval_s:g} s (approval_s). {late}. "
                "Start this run again: what they have done is kept."
            )
