"""Calling the coordinator over mutual TLS, again and again, and saying what stands in the way."""

import math
import random
import re
import time
from collections.abc import Callable
from typing import NamedTuple

import grpc

from client.site import Proxy
from client.transport.proxy import proxy_trouble, tunnel_options
from common.command import log, printable
from common.errors import ConsiliumError
from common.protocol import wire
from common.protocol.certificates import COORDINATOR, Identity

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 5.0
_FINAL = (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.FAILED_PRECONDITION)
_HANG_UPS_S = 3.0  # A single hang-up may be a coordinator that was just stopping.


class _Trouble(NamedTuple):
    message: str
    patience_s: float
    """For how long it may last before the client gives up."""


class NobodyThere(ConsiliumError):
    pass


class Caller:
    def __init__(self, name: str, identity: Identity, address: str, keepalive_s: float, proxy: Proxy | None) -> None:
        self._name, self._identity, self._address = name, identity, address
        self._keepalive_s, self._proxy = keepalive_s, proxy
        self._options = [
            *wire.channel_options(keepalive_s),
            ("grpc.ssl_target_name_override", COORDINATOR),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.service_config_disable_resolution", 1),
            ("grpc.enable_http_proxy", 0),  # A proxy named by the environment is not the configured one.
            *(tunnel_options(proxy, address) if proxy else ()),
        ]
        self._joined = self._ever_joined = False

    def _channel(self) -> grpc.Channel:
        credentials = grpc.ssl_channel_credentials(*self._identity.tls())
        return grpc.secure_channel(
            f"dns:///{self._proxy.address if self._proxy else self._address}", credentials, self._options
        )

    def _persist(self, call: Callable[[], tuple[grpc.StatusCode, str] | None], wait_s: float) -> None:
        """Until the call returns None. Only the first contact has a deadline; 0 means none."""
        pause, known = _FIRST_PAUSE_S, None
        started = since = time.monotonic()
        while True:
            trouble = None
            try:
                if (status := call()) is None:
                    return
                trouble = self._diagnose(*status)
            except ValueError:
                log.warning("The coordinator sent something that cannot be read.")
            now = time.monotonic()
            since = since if trouble == known else now
            if trouble and now - since >= trouble.patience_s:
                raise ConsiliumError(trouble.message)
            if trouble and trouble != known:
                log.warning("%s Trying again.", trouble.message)
            known = trouble
            if self._joined:
                pause = _FIRST_PAUSE_S
                log.info("%s is waiting for the coordinator again.", self._name)
            elif not self._ever_joined and 0 < wait_s < now - started:
                if trouble:
                    raise ConsiliumError(trouble.message)
                raise NobodyThere(
                    f"No coordinator answered at {self._address} within {wait_s:g} s. Check that `python -m server` "
                    "is running there, and `coordinator` in site.yaml. `--wait 0` waits without limit."
                )
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 1.3, _LONGEST_PAUSE_S)

    def _diagnose(self, code: grpc.StatusCode, cause: str) -> _Trouble | None:
        """None if the link broke, or nobody is there. gRPC tells TLS failures apart only in their text."""
        refused = f"The coordinator refused {self._name}: {printable(cause)}"
        if code in _FINAL:
            return _Trouble(refused, 0)
        if code == grpc.StatusCode.ALREADY_EXISTS:
            # If that was this hospital's machine before a crash, keep-alives will soon show it to be gone.
            return _Trouble(refused, 3 * self._keepalive_s)
        if self._proxy and not self._joined and (found := proxy_trouble(self._proxy, self._address, cause)):
            return _Trouble(found[0], (math.inf if self._ever_joined else _HANG_UPS_S) if found[1] else 0)
        # Anyone on the network can spoil a handshake, and must not thereby stop a hospital that has joined.
        if re.search(r"TSI_PROTOCOL_FAILURE|verif|peer name", cause, re.IGNORECASE):
            opens = " The proxy must pass TLS through without opening it." * bool(self._proxy)
            return _Trouble(
                f"The server at {self._address} has no valid certificate from the authority in authority.crt. "
                f"Check `coordinator` in site.yaml, and that this hospital is enrolled in that network.{opens}",
                math.inf if self._ever_joined else 0,
            )
        if re.search(r"failed to connect.*:\d+: (Socket closed|recvmsg|sendmsg)", cause):
            return _Trouble(
                f"The coordinator hangs up on seeing the certificate of {self._name}, so it finds it expired, not yet "
                "valid or from another authority. Check both machines' clocks, and `python -m server list` there.",
                math.inf if self._ever_joined else _HANG_UPS_S,
            )
        return None
