"""The hospital's one connection: an outbound gRPC stream to the coordinator, over mutual TLS."""

import queue
import random
import secrets
import time

import grpc
from flwr.app import Context, RecordDict
from flwr.clientapp import ClientApp
from google.protobuf.message import DecodeError

from common import wire
from common.certificates import COORDINATOR, Identity, check_issued
from common.command import log
from common.errors import ConsiliumError

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 5.0
_REFUSED = (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.ALREADY_EXISTS)


class Connection:
    def __init__(self, app: ClientApp, identity: Identity, address: str, keepalive_s: float) -> None:
        self._app, self._identity, self._address = app, identity, address
        self._options = [
            *wire.channel_options(keepalive_s),
            ("grpc.ssl_target_name_override", COORDINATOR),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.service_config_disable_resolution", 1),
            ("grpc.enable_http_proxy", 0),  # A proxy named by the environment is not the configured coordinator.
        ]
        self._process = secrets.token_hex(16)
        self._context = Context(run_id=0, node_id=0, node_config={}, state=RecordDict(), run_config={})
        self._joined = False

    def serve(self, wait_s: float) -> None:
        """Answer until stopped, through any number of runs. Only the first contact has a deadline; 0 means none."""
        started, pause, ever_joined = time.monotonic(), _FIRST_PAUSE_S, False
        log.info("%s is waiting for the coordinator at %s.", self._identity.name, self._address)
        while True:
            check_issued(self._identity.certificate, self._identity.authority)
            self._joined, cause = False, ""
            try:
                self._stream()
            except grpc.RpcError as error:
                cause = error.details() or ""
                if error.code() in _REFUSED:
                    raise ConsiliumError(f"The coordinator refused {self._identity.name}: {cause}") from None
                if not ever_joined and "verif" in cause.lower():
                    raise ConsiliumError(
                        f"The server at {self._address} has no valid certificate from the authority in authority.crt. "
                        "Check `coordinator` in site.yaml."
                    ) from None
            except (DecodeError, ValueError, TypeError):
                log.warning("The coordinator sent something that is not a Flower message.")
            if self._joined:
                ever_joined, pause = True, _FIRST_PAUSE_S
                log.info("%s is waiting for the coordinator's next run.", self._identity.name)
            elif not ever_joined and wait_s and time.monotonic() - started > wait_s:
                raise ConsiliumError(
                    f"No coordinator answered at {self._address} within {wait_s:g} s. Check that `python -m server` "
                    "is running there, and `coordinator` in site.yaml. `--wait 0` waits without limit."
                )
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 1.3, _LONGEST_PAUSE_S)

    def _stream(self) -> None:
        replies: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        credentials = grpc.ssl_channel_credentials(*self._identity.tls())
        with grpc.secure_channel(f"dns:///{self._address}", credentials, self._options) as channel:
            join = channel.stream_stream(f"/{wire.SERVICE}/{wire.METHOD}")
            try:
                for data in join(iter(replies.get, None), metadata=[(wire.PROCESS_HEADER, self._process)]):
                    self._joined = True
                    replies.put(wire.to_bytes(self._app(wire.from_bytes(data), self._context)))
            finally:
                replies.put(None)
