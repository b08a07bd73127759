"""A gRPC stream on which each message gets one reply, driven by the calling thread.

grpcio's public stream passes every message through two more threads, which costs more than answering it. This is the
layer beneath, which is not public, so pyproject.toml bounds grpcio to tested versions.
"""

from collections.abc import Callable, Sequence

import grpc
from grpc._cython import cygrpc

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_MESSAGE, _HEADERS, _STATUS = range(3)


def converse(
    channel: grpc.Channel, method: str, headers: Sequence[tuple[str, str]], respond: Callable[[bytes], bytes]
) -> tuple[grpc.StatusCode, str]:
    """Until the stream ends. Returns its status."""
    batches = (
        ((cygrpc.SendInitialMetadataOperation(headers, 0), cygrpc.ReceiveStatusOnClientOperation(0)), _STATUS),
        ((cygrpc.ReceiveInitialMetadataOperation(0),), _HEADERS),
        ((cygrpc.ReceiveMessageOperation(0),), _MESSAGE),
    )
    defaults = cygrpc.PropagationConstants.GRPC_PROPAGATE_DEFAULTS
    call = channel._channel.segregated_call(defaults, method.encode(), None, None, headers, None, batches)
    due, status, failure = len(batches), (grpc.StatusCode.UNKNOWN, ""), None
    while due:
        event, due = call.next_event(), due - 1
        last = event.batch_operations[-1]
        if event.tag == _STATUS:
            status = _CODES.get(last.code(), grpc.StatusCode.UNKNOWN), last.details() or ""
        elif event.tag == _MESSAGE and (data := last.message()) is not None:
            try:
                reply = cygrpc.SendMessageOperation(respond(data), 0)
                due += call.operate((reply, cygrpc.ReceiveMessageOperation(0)), _MESSAGE)
            except ValueError as error:
                failure = error  # The call is freed only once all its events are taken.
                call.cancel(cygrpc.StatusCode.cancelled, "")
    if failure:
        raise failure
    return status
