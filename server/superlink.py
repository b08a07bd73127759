"""The coordinator on a stock SuperLink, started by `flwr run`."""

import shlex
import time
from collections.abc import Iterable
from dataclasses import replace

from flwr.app import Context, Message
from flwr.serverapp import Grid, ServerApp

from common.command import explain_failure, log
from common.errors import ConsiliumError
from common.protocol.messages import addressed
from server.federation.grid import LockstepGrid

_POLL_S = 0.25


class PromptGrid(LockstepGrid):
    """The SuperLink's grid, whose own `send_and_receive` looks for replies only every three seconds."""

    def __init__(self, stock: Grid) -> None:
        super().__init__()
        self._stock = stock

    def get_node_ids(self) -> Iterable[int]:
        time.sleep(_POLL_S)
        return self._stock.get_node_ids()

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        ordinary = [addressed(one.content, one.metadata.dst_node_id, one.metadata.group_id) for one in messages]
        waiting, started = set(self._stock.push_messages(ordinary)) - {None, ""}, time.monotonic()
        replies: list[Message] = []
        while waiting and (timeout is None or time.monotonic() - started < timeout):
            time.sleep(_POLL_S)
            replies += self._stock.pull_messages(waiting)
            waiting -= {reply.metadata.reply_to_message_id for reply in replies}
        return replies


def _coordinate(grid: Grid, arguments: str) -> None:
    # Every hospital's process imports this module too, by way of the shim.
    from server.commands.command_line import compose
    from server.commands.configuration import ServerConfig, validated
    from server.commands.serving import job_for, run_and_report
    from server.job import claimed

    try:
        words = shlex.split(arguments)
    except ValueError as error:
        raise ConsiliumError(f"arguments: {error}.") from None
    job = job_for(validated(ServerConfig, compose("server", words)))
    with claimed(job.out):
        run_and_report(PromptGrid(grid), replace(job, stateless_hospitals=True))


app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    """The run's `arguments` are those of `python -m server`."""
    try:
        _coordinate(grid, str(context.run_config["arguments"]))
    except (ConsiliumError, OSError) as error:
        log.error("Error: %s", explain_failure(error))
        raise error.with_traceback(None) from None  # Only an exception makes Flower mark the run as failed.
