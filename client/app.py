"""The hospital's one exit. Every message comes in here, and only a declared answer or a fixed code goes out."""

import logging
from typing import Any

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from pydantic import ValidationError

from client.gate.admission import admit
from client.gate.audit import ANSWERED, AuditLog
from client.gate.proposal import readiness
from client.gate.release import get_ready
from client.gate.session import Session, SessionState
from client.site import Site
from common.command import explain_failure, log
from common.errors import ConsiliumError, DataError
from common.protocol.certificates import to_text
from common.protocol.messages import Payload, reply_to
from common.protocol.policy import EXPLANATIONS, FAILED_CHECKS, Reason, Refusal
from common.protocol.questions.kinds import DECLARED, Question, Sum
from common.protocol.questions.session import Done, Envelope, Finish, Greeting, Hello, Open, Peers, Propose, Recap
from common.protocol.wire import MAX_PAYLOAD, ProtocolMismatch
from common.values import Value


class HospitalApp(ClientApp):
    """Takes over `__call__`, since Flower's mods miss unregistered message types and pass on exception text."""

    def __init__(self, site: Site) -> None:
        super().__init__()
        self._site = site
        self._audit = AuditLog(site.folder)
        self._session: Session | None = None

    def __call__(self, message: Message, context: Context) -> Message:
        facts: dict[str, object] = {"study": "", "run": "", "kind": "unreadable", "outcome": ANSWERED}
        try:
            envelope, question = _read(message)
            facts["kind"] = envelope.kind
            opening = question if isinstance(question, Open) else self._session and self._session.opening
            if isinstance(question, Propose):
                facts["study"] = question.study.name
            elif opening and not isinstance(question, Hello):
                facts |= {"study": opening.plan.study.name, "run": opening.run, "keys": opening.epoch.hex()}
            if isinstance(question, Sum):
                facts["counter"] = envelope.counter
                facts["masked_with"], payload = self._sum(envelope, question)
            else:
                payload = Payload.of({"stated": self._step(question, envelope.recap)})
        except Exception as error:
            reason = reason_for(error, self._site.name)
            facts["outcome"], payload = f"refused: {reason}", refusal(reason)
            if reason in FAILED_CHECKS:
                self._close()
        try:
            self._audit.append(facts, *payload)
        except OSError as error:
            log.error("%s sends nothing, since its audit log cannot be written: %s", self._site.name, error)
            payload = refusal(Reason.FAULT)
        return reply_to(message, payload)

    def _sum(self, envelope: Envelope, question: Sum[Any]) -> tuple[int, Payload]:
        peers, layout, lanes = self._current().answer(envelope, question)
        if len(lanes) > MAX_PAYLOAD:
            raise Refusal(Reason.TOO_LARGE)
        return peers, Payload.of({"layout": layout}, lanes)

    def _step(self, question: Question, recap: Recap | None) -> Value:
        identity = self._site.identity
        match question:
            case Hello():
                signature = identity.sign(question.statement())
                return Greeting(
                    certificate=to_text(identity.certificate), signature=signature, policy=self._site.policy()
                )
            case Propose():
                return readiness(self._site, question)
            case Open():
                earlier = self._session.cohort if self._session else None
                self._close()
                session = Session(question, admit(self._site, question, earlier))
                get_ready(session.cohort)
                self._session = session
                log.info("%s takes part in %s (run %s).", identity.name, question.plan.study.name, question.run)
                return session.opened()
            case Peers():
                return self._current().meet(question)
            case Recap():
                self._current().catch_up(question)
                return Done()
            case Finish():
                self._current().finish(recap, question.model)
                self._close()
                return Done()
        raise Refusal(Reason.MALFORMED)

    def _close(self) -> None:
        if self._session:
            self._session.close()
        self._session = None

    def _current(self) -> Session:
        if self._session is None:
            raise Refusal(Reason.NO_SESSION)
        return self._session

    def suspend(self) -> SessionState | None:
        """For a runtime that ends this process after each message."""
        return self._session.state() if self._session else None

    def resume(self, state: SessionState) -> None:
        """If the run can no longer go on as it was, the session stays closed and the coordinator opens another."""
        try:
            cohort = admit(self._site, state.opening, None)
        except Exception as error:
            reason_for(error, self._site.name)
        else:
            if cohort.fingerprint == state.data:
                self._session = Session(state.opening, cohort, state)


def refusal(reason: Reason) -> Payload:
    return Payload.of({"refusal": reason.value})


def reason_for(error: Exception, name: str) -> Reason:
    """The details go to the hospital's own log, and no further."""
    if isinstance(error, Refusal | OverflowError):
        reason = error.reason if isinstance(error, Refusal) else Reason.OVERFLOW
        level = logging.ERROR if reason in FAILED_CHECKS else logging.INFO
        log.log(level, "%s declines: %s", name, EXPLANATIONS[reason].format(site=name))
        return reason
    if isinstance(error, ProtocolMismatch):
        log.error("%s declines the coordinator: %s", name, error)
        return Reason.MALFORMED
    if isinstance(error, ConsiliumError | OSError):
        log.error("%s: %s", name, explain_failure(error))
        return Reason.DATA if isinstance(error, DataError) else Reason.FAULT
    log.error("%s met an internal error.", name, exc_info=error)
    return Reason.FAULT


def _read(message: Message) -> tuple[Envelope, Question]:
    try:
        envelope = Envelope.model_validate(Payload.inside(message).value())
        return envelope, DECLARED[envelope.kind].model_validate(envelope.question)
    except (ValidationError, ValueError, LookupError, TypeError) as error:
        raise Refusal(Reason.MALFORMED) from error
