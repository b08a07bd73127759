"""The hospital's one connection: an outbound gRPC stream to the coordinator, over mutual TLS."""

import math
import random
import re
import secrets
import time
from typing import NamedTuple

import grpc
from flwr.app import Context, RecordDict
from flwr.clientapp import ClientApp

from client.transport.heartbeat import beating
from client.transport.stream import converse
from common.command import log, printable
from common.errors import ConsiliumError
from common.protocol import wire
from common.protocol.certificates import COORDINATOR, Identity, check_issued
from common.protocol.messages import from_bytes, to_bytes

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 5.0
_FINAL = (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.FAILED_PRECONDITION)
_HANG_UPS_S = 3.0  # A single hang-up may be a coordinator that was just stopping.


class _Trouble(NamedTuple):
    message: str
    patience_s: float
    """For how long it may last before the client gives up."""


class Connection:
    def __init__(self, app: ClientApp, identity: Identity, address: str, keepalive_s: float) -> None:
        self._app, self._identity, self._address, self._keepalive_s = app, identity, address, keepalive_s
        self._options = [
            *wire.channel_options(keepalive_s),
            ("grpc.ssl_target_name_override", COORDINATOR),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.service_config_disable_resolution", 1),
            ("grpc.enable_http_proxy", 0),  # A proxy named by the environment is not the configured coordinator.
        ]
        self._headers = [(wire.PROCESS_HEADER, secrets.token_hex(16)), (wire.PROTOCOL_HEADER, str(wire.PROTOCOL))]
        self._context = Context(run_id=0, node_id=0, node_config={}, state=RecordDict(), run_config={})
        self._joined = self._ever_joined = False

    def serve(self, wait_s: float) -> None:
        """Answer until stopped, through any number of runs. Only the first contact has a deadline; 0 means none."""
        name, pause, known = self._identity.name, _FIRST_PAUSE_S, None
        started = since = time.monotonic()
        log.info("%s is waiting for the coordinator at %s.", name, self._address)
        while True:
            check_issued(self._identity.certificate, self._identity.authority)
            trouble = None
            try:
                trouble = self._diagnose(*self.attend())
            except ValueError:
                log.warning("The coordinator sent something that is not a Flower message.")
            now = time.monotonic()
            since = since if trouble == known else now
            if trouble and now - since >= trouble.patience_s:
                raise ConsiliumError(trouble.message)
            if trouble and trouble != known:
                log.warning("%s Trying again.", trouble.message)
            known = trouble
            if self._joined:
                pause = _FIRST_PAUSE_S
                log.info("%s is waiting for the coordinator again.", name)
            elif not self._ever_joined and 0 < wait_s < now - started:
                raise ConsiliumError(
                    f"No coordinator answered at {self._address} within {wait_s:g} s. Check that `python -m server` "
                    "is running there, and `coordinator` in site.yaml. `--wait 0` waits without limit."
                )
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 1.3, _LONGEST_PAUSE_S)

    def _diagnose(self, code: grpc.StatusCode, cause: str) -> _Trouble | None:
        """None if the link broke, or nobody is there. gRPC tells TLS failures apart only in their text."""
        name = self._identity.name
        refused = f"The coordinator refused {name}: {printable(cause)}"
        if code in _FINAL:
            return _Trouble(refused, 0)
        if code == grpc.StatusCode.ALREADY_EXISTS:
            # If that was this hospital's machine before a crash, keep-alives will soon show it to be gone.
            return _Trouble(refused, 3 * self._keepalive_s)
        # Anyone on the network can spoil a handshake, and must not thereby stop a hospital that has joined.
        if re.search(r"TSI_PROTOCOL_FAILURE|verif|peer name", cause, re.IGNORECASE):
            return _Trouble(
                f"The server at {self._address} has no valid certificate from the authority in authority.crt. "
                "Check `coordinator` in site.yaml, and that this hospital is enrolled in that network.",
                math.inf if self._ever_joined else 0,
            )
        if re.search(r"failed to connect.*:\d+: (Socket closed|recvmsg|sendmsg)", cause):
            return _Trouble(
                f"The coordinator hangs up on seeing the certificate of {name}, so it finds it expired, not yet valid "
                "or from another authority. Check both machines' clocks, and `python -m server list` there.",
                math.inf if self._ever_joined else _HANG_UPS_S,
            )
        return None

    def attend(self) -> tuple[grpc.StatusCode, str]:
        """Answer over one connection, until it ends."""
        self._joined = False
        wire.keep_freed_memory()
        credentials = grpc.ssl_channel_credentials(*self._identity.tls())
        with (
            grpc.secure_channel(f"dns:///{self._address}", credentials, self._options) as channel,
            beating(channel, self._keepalive_s),
        ):
            return converse(channel, f"/{wire.SERVICE}/{wire.METHOD}", self._headers, self._respond)

    def _respond(self, data: bytes) -> bytes:
        self._joined = self._ever_joined = True
        return to_bytes(self._app(from_bytes(data), self._context))
