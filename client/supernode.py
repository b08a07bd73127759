"""The hospital on a stock SuperNode, which starts a new process for every message."""

from dataclasses import replace
from pathlib import Path

from flwr.app import ConfigRecord, Context, Message
from flwr.clientapp import ClientApp

from client.app import HospitalApp, reason_for, refusal
from client.gate.session import SessionState
from client.site import Site
from common.errors import ConsiliumError
from common.protocol.messages import reply_to
from common.values import pack, unpack

_SESSION = "consilium-session"


class SuperNodeApp(ClientApp):
    """Keeps the session in `Context.state`, which a SuperNode holds in memory and never sends.

    It checks nothing: the code that would do so comes from the coordinator.
    """

    def __call__(self, message: Message, context: Context) -> Message:
        try:
            return _answer(message, context)
        except Exception as error:  # Flower would send its text to the coordinator.
            return reply_to(message, refusal(reason_for(error, "This hospital")))


def _answer(message: Message, context: Context) -> Message:
    """The state changes only together with a reply, so a failure neither loses the keys nor frees a used counter."""
    if "site" not in context.node_config:
        raise ConsiliumError("""Name the hospital's folder: flower-supernode --node-config 'site="DIR/NAME"'""")
    hospital = HospitalApp(replace(Site.at(Path(str(context.node_config["site"]))), checks=False))
    if _SESSION in context.state and isinstance(saved := context.state[_SESSION]["state"], bytes):
        hospital.resume(SessionState.model_validate(unpack(saved)))
    reply = hospital(message, context)
    if state := hospital.suspend():
        context.state[_SESSION] = ConfigRecord({"state": pack(state)})
    else:
        context.state.pop(_SESSION, None)
    return reply


app = SuperNodeApp()
