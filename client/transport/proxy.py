"""An HTTP proxy, which is asked to CONNECT and then carries our TLS as it is."""

import os
import re
from base64 import b64encode

from client.site import Proxy
from common.errors import ConsiliumError


def tunnel_options(proxy: Proxy, coordinator: str) -> list[tuple[str, str]]:
    """For a channel to the proxy itself. gRPC's `http_proxy` would obey `no_proxy`, and takes no @ in a password."""
    options = [("grpc.http_connect_server", coordinator)]
    if proxy.user is None:
        return options
    if (password := os.environ.get(proxy.password_env)) is None:
        raise ConsiliumError(
            f"Put the password of the proxy's user {proxy.user} in the environment, as {proxy.password_env}."
        )
    return [
        *options,
        (
            "grpc.http_connect_headers",
            f"Proxy-Authorization:Basic {b64encode(f'{proxy.user}:{password}'.encode()).decode()}",
        ),
    ]


def proxy_trouble(proxy: Proxy, coordinator: str, cause: str) -> tuple[str, bool] | None:
    """What is wrong with the proxy, if anything, and whether trying again can help. A 5xx is an absent coordinator."""
    found, where = re.search(r"HTTP proxy returned response code (\d+)", cause), f"The proxy at {proxy.address}"
    if found and found[1] in ("401", "407"):
        if proxy.user is None:
            return (
                f"{where} wants a password. Give `proxy` a `user` in site.yaml. Only Basic authentication works.",
                False,
            )
        # Trying again could lock the account.
        return f"{where} refuses the password of {proxy.user}, from {proxy.password_env}.", False
    if found and found[1].startswith(("3", "4")):
        return (
            f"{where} does not allow a connection to {coordinator} (code {found[1]}). Ask for that host and port.",
            True,
        )
    if not found and re.search(
        r"refused|unreachable|no route|timed? ?out|resol|DNS|getaddrinfo|parse HTTP|HTTP version", cause, re.IGNORECASE
    ):
        return f"No proxy answers at {proxy.address}. Check `proxy` in site.yaml.", True
    return None
