"""A small enrolled network on disk, whose parties a test runs as processes, or as threads where that is enough."""

import itertools
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest
import yaml

from client.app import HospitalApp
from client.gate.audit import AUDIT_FILE
from client.site import SITE_FILE, Site
from client.transport.connection import Connection
from common.errors import ConsiliumError
from common.protocol.certificates import Identity
from common.protocol.messages import Payload
from common.protocol.policy import Policy
from server.app import coordinate
from server.commands.command_line import compose
from server.commands.configuration import ServerConfig, validated
from server.commands.serving import job_for
from server.federation.checkpoint import CHECKPOINT_FILE
from server.federation.enrolment import COORDINATOR_FILE, Authority
from server.federation.grid import GrpcGrid
from simulation.network import add_hospital, approve_everywhere
from simulation.runtimes import InlineGrid
from tests.network.processes import Processes, free_port
from tests.support import synthetic_table, write_study

CONSENTING = Policy(tree_histograms=True)
TRAINING = ("Histograms", "LocalUpdate", "NewtonStep")


def edit_yaml(path, **changes):
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))


def kind_of(message):
    return Payload.inside(message).value()["kind"]


def model_in(out):
    files = {path.name: path.read_bytes() for path in (out / "model").iterdir()}
    assert files
    return files


class Deployment(Processes):
    def __init__(self, folder, names=("north", "south", "west"), policy=CONSENTING, table=None, approved=True):
        super().__init__(folder)
        self.names, self.network, self.port = names, folder / "network", free_port()
        self.address, self._outs = f"127.0.0.1:{self.port}", itertools.count()
        table = synthetic_table(600).drop(columns="hospital") if table is None else table
        self.study = write_study(folder, table)[0]
        self.authority = Authority(self.network)
        self.authority.create(self.address)
        for place, name in enumerate(names):
            rows = table.iloc[place :: len(names)]
            add_hospital(self.network / name, self.address, policy, self.study.removeprefix("study="), rows)
        self.approving, self._approved = approved, set()
        """Whether the operators approve each run's settings when they first see them."""
        self._approve_if_new(())

    def approve(self, *arguments):
        approve_everywhere(self.network, self.last_wins(self.arguments("unused", *arguments)))

    def _approve_if_new(self, arguments):
        if self.approving and (key := tuple(one for one in arguments if "wait_s" not in one)) not in self._approved:
            self._approved.add(key)
            with suppress(ConsiliumError):  # The run itself then says what is wrong.
                self.approve(*arguments)

    def edit_site(self, name, **changes):
        edit_yaml(self.network / name / SITE_FILE, **changes)

    def keep_alive_every(self, seconds):
        edit_yaml(self.authority.folder / COORDINATOR_FILE, keepalive_s=seconds)
        for name in self.names:
            self.edit_site(name, keepalive_s=seconds)

    def new_out(self):
        return self.folder / f"out{next(self._outs)}"

    def arguments(self, out, *more):
        return [self.study, f"network={self.network}", f"out={out}", "model=glm", "explain.patients=0", *more]

    def coordinator(self, out, *arguments, **options):
        self._approve_if_new(arguments)
        return self.module("server", *self.last_wins(self.arguments(out, *arguments)), **options)

    def hospital(self, name, *arguments, **options):
        return self.module("client", "--site", name, *arguments, **options)

    @staticmethod
    def last_wins(arguments):
        return list({argument.partition("=")[0]: argument for argument in arguments}.values())

    def audit(self, name):
        path = self.network / name / AUDIT_FILE
        lines = path.read_text().splitlines() if path.exists() else []
        return [json.loads(line) for line in lines if line.endswith("}")]

    def job(self, *arguments, out=None):
        self._approve_if_new(arguments)
        overrides = self.last_wins(self.arguments(out or self.new_out(), "wait_s=120", *arguments))
        return replace(job_for(validated(ServerConfig, compose("server", overrides))), report=False)

    def app(self, name):
        return HospitalApp(Site.at(self.network / name))

    def inline(self, *arguments, out=None, through=lambda app: app):
        """A run of these very folders with no sockets. `through` may stand between the coordinator and each app."""
        job = self.job(*arguments, out=out)
        coordinate(InlineGrid(through(self.app(name)) for name in job.roster), job)
        return job.out

    def grid(self, keepalive_s=60):
        return GrpcGrid(Identity.read(self.authority.folder), self.address, self.authority.is_enrolled, keepalive_s)

    @contextmanager
    def attending(self, apps, address=None, keepalive_s=60):
        """A thread for each app, by the name of the hospital whose certificate it joins with. Leave the grid first."""
        done = threading.Event()

        def attend(name, app):
            connection = Connection(app, Identity.read(self.network / name), address or self.address, keepalive_s)
            while not done.wait(0.02):
                connection.attend()

        threads = [threading.Thread(target=attend, args=pair, daemon=True) for pair in apps.items()]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            done.set()
            for thread in threads:
                thread.join(60)


def masks_used(entries):
    """A mask follows from the keys and the counter."""
    return [(entry["keys"], entry["counter"]) for entry in entries if "masked_with" in entry]


def interrupted_run(deployment):
    """Stopped after training, so it leaves a checkpoint."""

    def through(app):
        def stopping(message, context):
            if kind_of(message) == "Tally":
                raise KeyboardInterrupt
            return app(message, context)

        return stopping

    out = deployment.new_out()
    with pytest.raises(KeyboardInterrupt):
        deployment.inline(out=out, through=through)
    assert (out / CHECKPOINT_FILE).exists()
    return out
