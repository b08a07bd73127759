"""The hospitals of a run under one set of keys: summing their answers, and asking again after any of them restarts."""

import secrets
import time
from collections.abc import Callable, Sequence

from common.command import log
from common.errors import ConsiliumError
from common.models.saved import SavedModel
from common.privacy.lanes import TAG, size_of, summed_lanes
from common.protocol.messages import Payload
from common.protocol.plan import Plan
from common.protocol.policy import FAILED_CHECKS
from common.protocol.questions.kinds import Question, Step
from common.protocol.questions.session import Finish, Open, Peers, Total
from common.protocol.shared_values import SharedValues
from common.values import Value
from server.federation.messenger import Declined, Dropped, Messenger, envelope
from server.federation.transcript import Transcript

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 5.0

Groups = Sequence[tuple[str, ...]]
"""Hospitals whose answers are summed, apart from the other groups'."""


class Roster:
    """A missing hospital is waited for and never left out: the difference between two sums would be its own data."""

    def __init__(
        self, messenger: Messenger, shared: SharedValues, run: str, plan: Plan, data_tags: dict[str, bytes]
    ) -> None:
        """`data_tags` says what data the hospitals had earlier in this run, and is filled in as they join."""
        self._messenger, self._shared, self._run, self._plan, self._data_tags = messenger, shared, run, plan, data_tags
        self._groups = {plan.hospitals("train"), plan.hospitals("test")}
        self._keys: bytes | None = None
        self._counter = 0
        self.transcript, self.is_checked = Transcript(plan.roster), False

    def open(self) -> None:
        """Returns once every hospital has read its data and agreed keys."""
        self._retrying(lambda: None)

    def totals(self, question: Question, groups: Groups) -> list[Total]:
        """Each group's, in one round trip."""
        return self._retrying(lambda: self._totals(question, groups))

    def send_final_model(self, model: SavedModel | None) -> None:
        """Nobody is waited for, since the run's results do not depend on it, unless a hospital disputes them."""
        self.transcript.end_turn()
        try:
            self._messenger.ask(self._envelopes(Finish(model=model), self._plan.hospitals()))
        except Dropped as dropped:
            log.warning("%s left before receiving the final model.", ", ".join(dropped.names))
        except ConsiliumError as error:
            if isinstance(error, Declined) and set(error.reasons) & set(FAILED_CHECKS):
                raise
            log.warning("The final model was not stored everywhere. %s", error)

    def _retrying[T](self, attempt: Callable[[], T]) -> T:
        attendance = self._messenger.attendance
        deadline, pause = time.monotonic() + attendance.wait_s, _FIRST_PAUSE_S
        while True:
            try:
                if self._keys is None:
                    attendance.gather(deadline)
                    self._agree_keys()
                return attempt()
            except Dropped as dropped:
                if time.monotonic() > deadline:
                    raise attendance.lost(dropped.names) from None
                log.warning("Lost %s. The question will be asked again under new keys.", ", ".join(dropped.names))
                self._keys = None
                for name in dropped.names:
                    del attendance.nodes[name]
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_S)

    def _agree_keys(self) -> None:
        opened = self._step(Open(run=self._run, epoch=secrets.token_bytes(16), plan=self._plan))
        tags = {name: its.data_tag for name, its in opened.items()}
        if changed := [name for name, tag in tags.items() if self._data_tags.setdefault(name, tag) != tag]:
            raise ConsiliumError(
                f"The data of {', '.join(changed)} has changed since this run began, so the run cannot go on. "
                "Start a new one with another `out`."
            )
        peers = Peers(offers={name: its.offer for name, its in opened.items()})
        met = self._step(peers)
        self._keys, self.is_checked = peers.digest(), all(its.checks for its in met.values())
        self._shared.send_all_again()
        self.transcript.tell_all_again(met[next(iter(self._plan.roster))].sealed_keys)

    def _envelopes(self, question: Question, names: Sequence[str], **fields: object) -> dict[str, Payload]:
        """With each go the shared values and the turns that its hospital lacks. Most lack the same."""
        while self.is_checked and (behind := [name for name in names if self.transcript.is_far_behind(name)]):
            self._messenger.ask(
                {name: envelope(self.transcript.recap(self.transcript.take_due(name))) for name in behind}
            )

        made, payloads = {}, {}
        for name in names:
            shared, turns = self._shared.take_due(name), self.transcript.take_due(name)
            if (due := (shared, turns.start, turns.stop)) not in made:
                recap = self.transcript.recap(turns) if self.is_checked else None
                made[due] = envelope(question, shared=self._shared.values(shared), recap=recap, **fields)
            payloads[name] = made[due]
        return payloads

    def _step[Stated: Value](self, step: Step[Stated]) -> dict[str, Stated]:
        answers = {}
        for name, (reply, _) in self._messenger.ask(dict.fromkeys(self._plan.roster, envelope(step))).items():
            try:
                answers[name] = step.answer.model_validate(reply.stated)
            except ValueError:
                raise Dropped([name]) from None
        return answers

    def _totals(self, question: Question, groups: Groups) -> list[Total]:
        self._counter += 1
        payloads: dict[str, Payload] = {}
        for group in groups:
            among = () if group in self._groups else group
            payloads |= self._envelopes(question, group, counter=self._counter, among=among)
        replies = self._messenger.ask(payloads)
        layouts = [reply.layout for reply, _ in replies.values()]
        layout = layouts[0] if len(set(layouts)) == 1 else max(layouts, key=layouts.count)
        size = size_of(layout) if sum(kind != TAG for kind, _ in layout) == len(question.answer._fields) else -1
        if odd := [name for name, (reply, lanes) in replies.items() if reply.layout != layout or len(lanes) != size]:
            raise Dropped(odd)
        sums = (summed_lanes([replies[name][1] for name in group]) for group in groups)
        return [Total(layout=layout, lanes=lanes, occasion=(self._keys, self._counter)) for lanes in sums]
