"""The two ways to run simulated hospitals: in this process, or each in its own over gRPC with mutual TLS."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from client.commands.enrol import install
from common.errors import ConsiliumError
from common.protocol.certificates import KEY, Identity, new_key, to_text
from common.protocol.messages import Route
from common.protocol.plan import Member
from common.protocol.policy import Policy
from server.federation.enrolment import Authority
from server.federation.grid import GrpcGrid, LockstepGrid
from simulation.hospital import KEEPALIVE_S, Setup, hand_over, hospital_app
from simulation.partition import Partition
from simulation.relay import Relay
from simulation.sweep.workers import ONE_THREAD

HOSPITALS_FOLDER = "hospitals"
_WITH_FIGURES = 5


class InlineGrid(LockstepGrid):
    def __init__(self, apps: Iterable[ClientApp]) -> None:
        super().__init__()
        self.apps = dict(enumerate(apps, start=2))
        self._context = Context(run_id=1, node_id=0, node_config={}, state=RecordDict(), run_config={})

    def get_node_ids(self) -> Iterable[int]:
        return list(self.apps)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        return [self.apps[Route.of(message).destination](message, self._context) for message in messages]


class ProcessGrid(GrpcGrid):
    """Nobody restarts a simulated hospital, so one that dies is not waited for."""

    processes: Mapping[str, subprocess.Popen[bytes]] = {}
    relay: Relay | None = None

    def get_node_ids(self) -> Iterable[int]:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise ConsiliumError(f"The process of {name} ended with code {process.returncode}. Is memory short?")
        return super().get_node_ids()


def hospital_folder(out: Path, name: str) -> Path:
    """A hospital's name comes from the data, and must not steer a path."""
    return out / HOSPITALS_FOLDER / quote(name, safe="").replace(".", "%2E")


def _setups(partition: Partition, out: Path, policy: Policy) -> dict[str, Setup]:
    if long := [name for name in partition.hospitals if len(name.encode()) > 64]:
        raise ConsiliumError(f"The hospital name {long[0]!r} is longer than the 64 bytes that a certificate holds.")
    return {
        name: Setup(
            folder=hospital_folder(out, name).absolute(),
            policy=policy,
            draws_figures=place < _WITH_FIGURES,
            excluded=patients.excluded,
        )
        for place, (name, patients) in enumerate(partition.hospitals.items())
    }


@contextmanager
def _authority() -> Iterator[Authority]:
    with TemporaryDirectory(prefix="consilium-") as folder:
        authority = Authority(Path(folder))
        authority.create("127.0.0.1:0")
        yield authority


def _roster(partition: Partition, identities: Mapping[str, Identity]) -> dict[str, Member]:
    return {
        name: Member(role=role, certificate=to_text(identities[name].certificate))
        for name, role in partition.roles.items()
    }


@contextmanager
def inline(
    partition: Partition, out: Path, policy: Policy, *, checks: bool = False
) -> Iterator[tuple[InlineGrid, dict[str, Member]]]:
    """Checking changes no result, so by default the hospitals do not each repeat the analysis."""
    setups = _setups(partition, out, policy)
    with _authority() as authority:
        keys, trusted = {name: ec.generate_private_key(ec.SECP256R1()) for name in setups}, authority.certificate()
        identities = {
            name: Identity(key, authority.issue(name, key.public_key(), 30), trusted) for name, key in keys.items()
        }
    apps = (
        hospital_app(identities[name], setups[name], patients, checks=checks)
        for name, patients in partition.hospitals.items()
    )
    yield InlineGrid(apps), _roster(partition, identities)


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


@contextmanager
def processes(
    partition: Partition,
    out: Path,
    policy: Policy,
    rtt_ms: float = 0,
    environments: Sequence[Mapping[str, str]] = ({},),
) -> Iterator[tuple[ProcessGrid, dict[str, Member]]]:
    """The hospitals take their further `environments` in turn."""
    setups = _setups(partition, out, policy)
    with ExitStack() as stack:
        authority = stack.enter_context(_authority())
        # Only this run's hospitals have certificates from this authority.
        grid = ProcessGrid(Identity.read(authority.folder), authority.settings().listen, lambda _: True, KEEPALIVE_S)
        stack.enter_context(grid)
        grid.relay = stack.enter_context(Relay(grid.port, rtt_ms)) if rtt_ms else None
        address, identities, started = f"127.0.0.1:{(grid.relay or grid).port}", {}, {}
        for place, (name, patients) in enumerate(partition.hospitals.items()):
            folder = authority.folder.with_name(str(place))
            install(folder, authority.issue(name, new_key(folder / KEY).public_key(), 30), authority.certificate())
            identities[name] = Identity.read(folder)
            hand_over(folder, setups[name], patients)
            # Beside the packages, so no stray client.py is found; in its own session, so Ctrl-C comes only here.
            started[name] = subprocess.Popen(
                [sys.executable, "-m", "simulation.hospital", folder, address],
                stdin=subprocess.PIPE,
                cwd=Path(__file__).parents[1],
                env={**ONE_THREAD, **os.environ, **environments[place % len(environments)]},
                start_new_session=True,
            )
            stack.callback(_stop, started[name])
        grid.processes = started
        yield grid, _roster(partition, identities)
