"""Through Tinyproxy, on loopback."""

import shutil
import socket
from contextlib import suppress

import pytest

from client.site import Proxy
from tests.network.deployment import model_in
from tests.network.processes import free_port, until
from tests.support import unavailable

PASSWORD = "s3cret-Pass.word"


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def start_proxy(deployment, allowed_port=None):
    if not shutil.which("tinyproxy"):
        unavailable("tinyproxy is not on PATH")
    port, settings = free_port(), deployment.folder / "tinyproxy.conf"
    lines = [f"Port {port}", "Listen 127.0.0.1", f"ConnectPort {allowed_port or deployment.port}", "LogLevel Connect"]
    settings.write_text("\n".join([*lines, f"BasicAuth clinic {PASSWORD}", ""]))
    proxy = deployment.start("tinyproxy", "-d", "-c", settings)
    until(lambda: is_listening(port), lambda: proxy.output)
    return proxy, f"127.0.0.1:{port}"


def test_a_run_through_the_proxy_gives_the_same_model(deployment):
    proxy, address = start_proxy(deployment)
    environment = {"CONSILIUM_PROXY_PASSWORD": PASSWORD, "no_proxy": "127.0.0.1"}
    for name in deployment.names:
        deployment.edit_site(name, proxy=f"clinic@{address}")
    hospitals = [deployment.hospital(name, environment=environment) for name in deployment.names]
    proxy.says(f"CONNECT {deployment.address}", 6)  # They keep trying while no coordinator is there.
    deployment.coordinator(out := deployment.new_out()).ends()
    assert proxy.output.count("Established connection") >= 3
    for hospital in hospitals:
        assert hospital.running and PASSWORD not in hospital.output
        hospital.kill()
    assert model_in(out) == model_in(deployment.inline())


def test_a_hospital_joins_through_the_proxy(deployment):
    proxy, address = start_proxy(deployment)
    deployment.module("server", "invite", "east", "--address", deployment.address).ends()
    deployment.coordinator(deployment.new_out()).says("Listening")
    words = ("join", "east.invitation", "--proxy", f"clinic@{address}")
    assert (
        "east has joined"
        in deployment.module("client", *words, environment={"CONSILIUM_PROXY_PASSWORD": PASSWORD}).ends()
    )
    assert "Established connection" in proxy.output


def test_each_fault_of_the_proxy_is_named(deployment):
    proxy, address = start_proxy(deployment, allowed_port=443)
    absent = f"127.0.0.1:{free_port()}"
    faults = [
        (f"clinic@{address}", "wrong", "refuses the password of clinic"),
        (address, PASSWORD, "wants a password"),
        (f"clinic@{address}", None, "in the environment, as CONSILIUM_PROXY_PASSWORD"),
        (f"clinic@{address}", PASSWORD, f"does not allow a connection to {deployment.address}"),
        (f"clinic@{absent}", PASSWORD, f"No proxy answers at {absent}"),
    ]
    for place, (setting, password, message) in enumerate(faults):
        deployment.edit_site("north", proxy=setting)
        environment = {"CONSILIUM_PROXY_PASSWORD": password} if password else {}
        assert message in deployment.hospital("north", environment=environment).ends(1)
        if place == 0:
            assert proxy.output.count("CONNECT 127") == 1, "a wrong password is tried once"


def test_a_password_in_the_site_file_is_refused():
    with pytest.raises(ValueError, match="put any password in CONSILIUM_PROXY_PASSWORD"):
        Proxy.model_validate("http://clinic:secret@proxy:3128")
