"""The hospital's one connection: an outbound gRPC stream to the coordinator, over mutual TLS."""

import secrets

import grpc
from flwr.app import Context, RecordDict
from flwr.clientapp import ClientApp

from client.site import Proxy
from client.transport.caller import Caller
from client.transport.heartbeat import beating
from client.transport.stream import converse
from common.command import log
from common.protocol import wire
from common.protocol.certificates import Identity, check_issued
from common.protocol.messages import from_bytes, to_bytes


class Connection(Caller):
    def __init__(
        self, app: ClientApp, identity: Identity, address: str, keepalive_s: float, proxy: Proxy | None = None
    ) -> None:
        super().__init__(identity.name, identity, address, keepalive_s, proxy)
        self._app = app
        self._headers = [(wire.PROCESS_HEADER, secrets.token_hex(16)), (wire.PROTOCOL_HEADER, str(wire.PROTOCOL))]
        self._context = Context(run_id=0, node_id=0, node_config={}, state=RecordDict(), run_config={})

    def serve(self, wait_s: float) -> None:
        """Answer until stopped, through any number of runs."""

        def call() -> tuple[grpc.StatusCode, str]:
            check_issued(self._identity.certificate, self._identity.authority)
            return self.attend()

        log.info("%s is waiting for the coordinator at %s.", self._name, self._address)
        self._persist(call, wait_s)

    def attend(self) -> tuple[grpc.StatusCode, str]:
        """Answer over one connection, until it ends."""
        self._joined = False
        wire.keep_freed_memory()
        with self._channel() as channel, beating(channel, self._keepalive_s):
            return converse(channel, f"/{wire.SERVICE}/{wire.METHOD}", self._headers, self._respond)

    def _respond(self, data: bytes) -> bytes:
        self._joined = self._ever_joined = True
        return to_bytes(self._app(from_bytes(data), self._context))
