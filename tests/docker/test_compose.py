"""All of `make up` that can be checked without a container engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from simulation.network import DATA, HOSPITALS
from tests.network.processes import Processes, free_port
from tests.support import ROOT, unavailable

DOCKERFILE = (ROOT / "docker" / "Dockerfile").read_text().replace("\\\n", "")


def instructions(word):
    return re.findall(rf"^{word} (.*)$", DOCKERFILE, re.MULTILINE)


def copies():
    """From the build context: (source, destination)."""
    lines = [line.split() for line in instructions("COPY") if not line.startswith("--from")]
    return [(source, target) for *sources, target in lines for source in sources]


def make(*arguments, code=0):
    inherited = ("MAKEFLAGS", "MAKELEVEL", "ARGS", "BASE", "TORCH_INDEX", "BUILD_FLAGS", "ENGINE")
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    done = subprocess.run(
        ["make", "--silent", *arguments], cwd=ROOT, env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == code, done.stderr
    return done.stdout


@pytest.fixture
def resolved(tmp_path):
    """The compose file as the Makefile's targets see it, for a network and outputs under a path with a space."""
    if not shutil.which("docker-compose"):
        unavailable("docker-compose is not on PATH")
    host = tmp_path / "the host"
    show = "--eval=resolved: ; $(IN_COMPOSE) config --format json"
    where = [f"NETWORK={host / 'network'}", f"OUTPUTS={host / 'outputs'}"]
    return host, json.loads(make(show, "resolved", "COMPOSE=docker-compose", "ARGS=seed=3 model=glm", *where))


def test_each_party_mounts_only_its_own_and_hospitals_reach_only_the_coordinator(resolved):
    host, config = resolved
    services = config["services"]

    def mounts(name):
        return {str(Path(v["source"]).relative_to(host)): v.get("read_only", False) for v in services[name]["volumes"]}

    assert set(services) == {"coordinator", *HOSPITALS}
    assert mounts("coordinator") == {"network/coordinator": True, "outputs": False}
    for name in HOSPITALS:
        assert mounts(name) == {f"network/{name}": False, f"network/{name}/{Path(DATA).parent}": True}
        (network,) = services[name]["networks"]
        assert {other for other in services if network in services[other]["networks"]} == {name, "coordinator"}
        assert config["networks"][network]["internal"]
    for service in services.values():
        assert not {"ports", "expose", "privileged", "network_mode"} & set(service)
        assert (service["user"], service["cap_drop"]) == (f"{os.getuid()}:{os.getgid()}", ["ALL"])


def test_the_compose_file_has_only_what_podman_compose_reads_as_docker_does():
    """Version 1.0 takes `${NAME:-}` literally, and later ones split a command before they fill it in."""
    services = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]
    for service in services.values():
        service.pop("userns_mode")  # Which that version ignores.
        assert ":-}" not in str(service)
        assert isinstance(service["command"], list) or "$" not in service["command"]


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("version", "user", "mapping"), [("podman", 1000, "keep-id"), ("podman", 0, ""), ("Docker", 1000, "")]
)
def test_up_maps_the_user_for_rootless_podman_and_stops_the_hospitals_after_a_failure(
    tmp_path, monkeypatch, version, user, mapping
):
    calls = tmp_path / "calls"
    program(tmp_path / "id", f"echo {user}")
    program(tmp_path / "engine", f'[ "$1" = --version ] && echo {version} || echo "$*" >>{calls}')
    program(tmp_path / "compose", f'shift 4; echo "$1 [$PODMAN_USERNS]" >>{calls}; [ "$1" != up ]')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    folders = [f"NETWORK={tmp_path / 'network'}", f"OUTPUTS={tmp_path / 'outputs'}"]
    make("up", "ENGINE=engine", "COMPOSE=compose", "TORCH_INDEX=", *folders, code=2)
    build, setup, *composed = calls.read_text().splitlines()
    assert build == "build --file docker/Dockerfile --tag consilium --build-arg TORCH_INDEX= ."
    assert ("--userns keep-id" in setup) == bool(mapping)
    assert composed == [f"{step} [{mapping}]" for step in ("down", "up", "stop")]


def test_the_image_has_the_projects_python():
    assert f"BASE=python:{(ROOT / '.python-version').read_text().strip()}-slim" in instructions("ARG")


def test_the_build_context_is_what_the_dockerfile_copies_and_the_image_is_not_root():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    sources = {source for source, _ in copies()}
    assert rules[0] == "*" and {rule[1:] for rule in rules if rule.startswith("!")} == sources
    assert all((ROOT / source).exists() for source in sources)
    assert int(instructions("USER")[-1].split(":")[0]) > 0


def install(processes, folder):
    """The Dockerfile's install step on what it copies. Dependencies come from this environment, not an index."""
    context, installed = folder / "src", folder / "installed"
    context.mkdir()
    for source, target in copies():
        if (ROOT / source).is_dir():
            shutil.copytree(ROOT / source, context / target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / source, context / target)
    (step,) = [line for line in instructions("RUN") if line.startswith("pip install") and line.endswith(" .")]
    offline = f"--no-index --no-deps --no-build-isolation --target {installed}"
    processes.start("sh", "-c", f"{step} {offline}", folder=context, environment={"PYTHONPATH": ""}).ends()
    return {"PYTHONPATH": str(installed)}


def start_service(processes, service, root, environment):
    """In a folder that holds only what the service mounts, with its network's one host name turned into loopback."""
    volumes = sorted(service["volumes"], key=lambda volume: volume["target"])
    for volume in volumes:
        target = root / volume["target"].lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            assert target.samefile(volume["source"])
        else:
            target.symlink_to(volume["source"])
    folder = root / service["working_dir"].lstrip("/")
    return processes.start(*service["command"], folder=folder, environment=environment)


def test_the_services_own_commands_on_the_installed_package_put_a_report_on_the_host(resolved, tmp_path):
    host, services = resolved[0], resolved[1]["services"]
    listen = services["coordinator"]["environment"]["CONSILIUM_LISTEN"]
    loopback = dict.fromkeys((listen, listen.replace("0.0.0.0", "coordinator")), f"127.0.0.1:{free_port()}")
    (setup,) = re.findall(r"consilium python (.*)", make("--dry-run", "up"))
    with Processes(tmp_path) as processes:
        image = install(processes, tmp_path)
        (host / "outputs").mkdir(parents=True)
        processes.start(sys.executable, *setup.split(), folder=host, environment=image).ends()
        started = {}
        for name, service in services.items():
            environment = {key: loopback.get(value, value) for key, value in service["environment"].items()}
            assert loopback[listen] in environment.values()
            started[name] = start_service(processes, service, tmp_path / name, image | environment)
        started["coordinator"].ends(patience_s=500)

    (out,) = (host / "outputs").iterdir()
    results = json.loads((out / "results.json").read_text())
    assert tuple(results["hospitals"]) == HOSPITALS and results["settings"]["seed"] == 3
    assert results["metrics"]["test"]["auc"] > 0.7 and (out / "report.html").stat().st_size
    assert all(list((host / "network" / name).glob("results/*/model")) for name in HOSPITALS)
