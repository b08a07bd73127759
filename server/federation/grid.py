"""Flower's `Grid` on one gRPC stream for each hospital. It carries messages, and knows nothing of their content."""

import asyncio
import itertools
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import grpc
from cryptography import x509
from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from common.command import explain_failure, log, printable
from common.errors import ConsiliumError
from common.protocol import heartbeat, wire
from common.protocol.certificates import Identity, from_text, name_of, to_text
from common.protocol.messages import Route, act_as_runtime, from_bytes, to_bytes


class LockstepGrid(Grid):
    """The rest of Flower's interface, for a grid whose `send_and_receive` does the work."""

    def __init__(self) -> None:
        act_as_runtime()
        self._run: Any = None
        self._pushed: dict[str, list[Message]] = {}

    def set_run(self, run: Any) -> None:
        self._run = run

    @property
    def run(self) -> Any:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        replies = {uuid.uuid4().hex: list(self.send_and_receive([message])) for message in messages}
        self._pushed |= replies
        return list(replies)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [reply for message_id in message_ids for reply in self._pushed.pop(message_id, [])]


@dataclass
class _Link:
    name: str
    process: str
    stream: Any
    closed: asyncio.Event


def _certificate_of(stream: Any) -> x509.Certificate:
    return from_text(stream.auth_context()["x509_pem_cert"][0].decode())


def _report_unless_interrupted(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Ctrl-C lands in whichever task is running. It stops the run by itself, and needs no traceback."""
    if not isinstance(context.get("exception"), KeyboardInterrupt):
        loop.default_exception_handler(context)


class GrpcGrid(LockstepGrid):
    """Each connection is a new node, as in Flower. The event loop runs only while the caller waits on the grid."""

    def __init__(
        self,
        identity: Identity,
        listen: str,
        is_enrolled: Callable[[x509.Certificate], bool],
        keepalive_s: float,
        redeem: Callable[[x509.Certificate, bytes], x509.Certificate] | None = None,
    ) -> None:
        """`redeem` takes an invitation's certificate and a request, and gives the hospital's own."""
        super().__init__()
        self._redeem = redeem
        self._is_enrolled, self._keepalive_s = is_enrolled, keepalive_s
        self._refused: set[tuple[str, str]] = set()
        self._links: dict[int, _Link] = {}
        self._node_ids = itertools.count(2)
        self._stopping = asyncio.Event()
        wire.keep_freed_memory()
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(_report_unless_interrupted)
        try:
            self.port: int = self._loop.run_until_complete(self._start(identity, listen, keepalive_s))
        except ConsiliumError:
            self._loop.close()
            raise

    async def _start(self, identity: Identity, listen: str, keepalive_s: float) -> int:
        methods = {wire.METHOD: self._join, heartbeat.METHOD: self._beat}
        handlers = {name: grpc.stream_stream_rpc_method_handler(method) for name, method in methods.items()}
        handlers |= {wire.ENROL: grpc.unary_unary_rpc_method_handler(self._enrol)} if self._redeem else {}
        self._server = grpc.aio.server(
            handlers=[grpc.method_handlers_generic_handler(wire.SERVICE, handlers)],
            options=[*wire.channel_options(keepalive_s), ("grpc.so_reuseport", 0)],
        )
        authority, key, certificate = identity.tls()
        credentials = grpc.ssl_server_credentials([(key, certificate)], authority, require_client_auth=True)
        try:
            port: int = self._server.add_secure_port(listen, credentials)
        except RuntimeError:
            raise ConsiliumError(
                f"Cannot listen on {listen}: the port is in use, or the address is not this machine's. "
                "Stop the other coordinator, or change `listen` in coordinator.yaml."
            ) from None
        await self._server.start()
        return port

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.run_until_complete(self._stop())
        self._loop.close()

    async def _stop(self) -> None:
        self._stopping.set()
        for node in list(self._links):
            self._drop(node)
        await self._server.stop(0.2)
        # gRPC prints a traceback if its own task for a call is cancelled, so each gets a moment to end by itself.
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            _, others = await asyncio.wait(others, timeout=1)
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _join(self, _: object, stream: Any) -> None:
        certificate = _certificate_of(stream)
        name, headers = name_of(certificate), dict(stream.invocation_metadata())
        process = headers.get(wire.PROCESS_HEADER, "")
        if objection := self._objection(certificate, headers.get(wire.PROTOCOL_HEADER), process):
            if (name, process) not in self._refused:
                self._refused.add((name, process))
                log.warning("Refused a client as %s: %s", name, objection[1])
            await stream.abort(*objection)
        for node in [node for node, link in self._links.items() if link.name == name]:
            self._drop(node)  # The same process, which noticed a broken link before we did.
        node = next(self._node_ids)
        self._links[node] = link = _Link(name, process, stream, asyncio.Event())
        try:
            while not (link.closed.is_set() or self._stopping.is_set()) and self._is_enrolled(certificate):
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._keepalive_s):
                        await link.closed.wait()  # gRPC cancels this when the hospital goes away.
        finally:
            self._drop(node)

    async def _enrol(self, request: bytes, call: Any) -> bytes:
        assert self._redeem
        try:
            return to_text(self._redeem(_certificate_of(call), request)).encode()
        except (ConsiliumError, OSError) as error:
            log.warning("Refused an enrolment: %s", objection := printable(explain_failure(error)))
            await call.abort(grpc.StatusCode.PERMISSION_DENIED, objection)
            raise

    async def _beat(self, _: object, stream: Any) -> None:
        """The coordinator's side of the heartbeats. Those that it hears have done their work by arriving."""

        async def beat(pause_s: float) -> None:
            await stream.write(heartbeat.greeting(self._keepalive_s))
            while True:
                await asyncio.sleep(pause_s)
                await stream.write(b"")

        async def listen() -> None:
            while await stream.read() is not grpc.aio.EOF:
                pass

        if not self._is_enrolled(_certificate_of(stream)) or (greeting := await stream.read()) is grpc.aio.EOF:
            return
        work = (beat(heartbeat.pause_s(self._keepalive_s, greeting)), listen(), self._stopping.wait())
        tasks = [asyncio.create_task(one) for one in work]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _objection(self, certificate: x509.Certificate, protocol: object, process: str) -> tuple[Any, str] | None:
        """Worded for both sides' logs. TLS has already checked the authority and the dates."""
        if not self._is_enrolled(certificate):
            return grpc.StatusCode.PERMISSION_DENIED, (
                "its certificate was removed, or replaced by a newer one. Ask the coordinator for the current one."
            )
        if protocol != str(wire.PROTOCOL):
            return grpc.StatusCode.FAILED_PRECONDITION, (
                f"the hospital speaks protocol {wire.ProtocolMismatch(protocol).theirs}, and the coordinator "
                f"protocol {wire.PROTOCOL}. Install the same release on both."
            )
        name = name_of(certificate)
        if any(link.name == name and link.process != process for link in self._links.values()):
            return grpc.StatusCode.ALREADY_EXISTS, "another client is connected under this name."
        return None

    def _drop(self, node: int) -> None:
        if link := self._links.pop(node, None):
            link.closed.set()

    def get_node_ids(self) -> Iterable[int]:
        self._loop.run_until_complete(asyncio.sleep(0.005))
        return list(self._links)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        """A node that goes away, sends nonsense or stays silent past the timeout is dropped, and gives no reply."""
        calls = [self._loop.create_task(self._call(message, timeout)) for message in messages]
        if calls:
            self._loop.run_until_complete(asyncio.wait(calls))
        return [reply for call in calls if (reply := call.result())]

    async def _call(self, message: Message, timeout: float | None) -> Message | None:
        route = Route.of(message)
        node = route.destination
        if link := self._links.get(node):
            try:
                async with asyncio.timeout(timeout):
                    await link.stream.write(to_bytes(message))
                    data = await link.stream.read()
                if data is not grpc.aio.EOF:
                    reply = from_bytes(data)
                    if Route.of(reply) == route.back():
                        return reply
            except grpc.aio.BaseError, TimeoutError, asyncio.InvalidStateError, ValueError:
                pass
            self._drop(node)
        return None
