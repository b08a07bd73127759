"""The same two apps on `flower-superlink` and `flower-supernode`, started by `flwr run`."""

import shlex
import socket
from contextlib import suppress
from dataclasses import replace

import pytest
from flwr.app import Context, RecordDict

from client.supernode import app as supernode_app
from common.errors import ConsiliumError
from common.protocol.policy import Policy
from server.app import coordinate
from server.superlink import app as superlink_app
from simulation.network import DATA
from simulation.runtimes import InlineGrid
from tests.network.deployment import TRAINING, Deployment, kind_of, masks_used, model_in
from tests.network.processes import free_port, until
from tests.support import ROOT, synthetic_table

# An exchange costs seconds, so these runs leave out all that they can. No score grid is refined below `min_cell`.
BRIEF = ["split.validation=0", "split.test=0", "threshold=0.3", "min_cell=100", "model.early_stopping=0"]
RUNS = {
    "LocalUpdate": ["model=logistic", "averaging=plain", "model.rounds=2", *BRIEF],
    "Histograms": ["model=xgboost", "model.trees=2", "model.max_depth=2", "model.colsample_bytree=1", *BRIEF],
}
QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.25"}


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=5):
        return True


def start_flower(deployment, party, *arguments):
    home = deployment.folder / f"flower-{party}"
    return deployment.start(*arguments, environment=QUIET | {"FLWR_HOME": str(home)})


@pytest.mark.timeout(1200)
def test_fedavg_and_boosting_give_the_same_models_as_on_grpc_with_masks_on(tmp_path):
    table, policy = synthetic_table(400)[["smoker", "ward", "y"]], Policy(min_sites=2, tree_histograms=True)
    with Deployment(tmp_path, ("north", "south"), policy, table, approved=False) as deployment:
        for arguments in RUNS.values():
            deployment.approve(*arguments)
        port, local = free_port(), ["--insecure", "--host", "127.0.0.1", "--port"]
        link = ["flower-superlink", *local, port, "--disable-runtime-dependency-installation"]
        superlink = start_flower(deployment, "link", *link)
        until(lambda: listens(port), lambda: superlink.output)
        for name in deployment.names:
            joining = ["--superlink", f"127.0.0.1:{port}", "--node-config", f'site="{deployment.network / name}"']
            start_flower(deployment, name, "flower-supernode", *local, free_port(), *joining)
        (tmp_path / "flower-user").mkdir()
        connection = f'[superlink]\ndefault = "test"\n[superlink.test]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
        (tmp_path / "flower-user" / "config.toml").write_text(connection)

        # Both at once: a node then answers one run while it would be sleeping for the other.
        outs, started = {kind: deployment.new_out() for kind in RUNS}, {}
        for kind, arguments in RUNS.items():
            line = shlex.join(deployment.last_wins(deployment.arguments(outs[kind], *arguments)))
            run = ["flwr", "run", ROOT / "flower-app", "--stream", "--run-config", f'arguments="{line}"']
            started[kind] = start_flower(deployment, "user", *run)
        for process in started.values():
            assert "The report and the model are in" in process.ends(patience_s=900)

        for name in deployment.names:
            entries = deployment.audit(name)
            masks = masks_used(entries)
            assert len(set(masks)) == len(masks)
            assert {(e["kind"], e["masked_with"]) for e in entries if e["kind"] in TRAINING} == {(k, 1) for k in RUNS}
        for kind, arguments in RUNS.items():
            job = deployment.job(*arguments)
            with (
                deployment.attending({name: deployment.app(name) for name in deployment.names}),
                deployment.grid() as grid,
            ):
                coordinate(grid, job)
            assert model_in(outs[kind]) == model_in(job.out)
            assert (outs[kind] / "report.html").stat().st_size


@pytest.mark.parametrize("mishap", ["the node restarts", "the data is briefly away"])
def test_a_supernode_that_loses_its_session_takes_new_keys_and_the_trees_are_the_same(deployment, mishap):
    """The app as a SuperNode calls it, with nothing kept between messages but `Context.state`."""
    arguments, data, levels = ["model=xgboost", "model.trees=3"], deployment.network / "north" / DATA, []

    def node(name):
        context = Context(1, 2, {"site": str(deployment.network / name)}, RecordDict(), {})

        def answer(message, _):
            if name == "north" and kind_of(message) == "Histograms":
                levels.append(message)
                if len(levels) == 5 and mishap == "the node restarts":
                    context.state.clear()
                elif len(levels) == 5:
                    away = data.rename(data.with_suffix(".away"))
                    reply = supernode_app(message, context)
                    away.rename(data)
                    return reply
            return supernode_app(message, context)

        return answer

    job = replace(deployment.job(*arguments), stateless_hospitals=True)
    coordinate(InlineGrid(map(node, deployment.names)), job)
    for name in deployment.names:
        masks = masks_used(deployment.audit(name))
        assert len(set(masks)) == len(masks) and len({keys for keys, _ in masks}) == 2
    assert model_in(job.out) == model_in(deployment.inline(*arguments))


def test_guided_averaging_needs_nothing_kept_between_messages(deployment):
    def node(name):
        context = Context(1, 2, {"site": str(deployment.network / name)}, RecordDict(), {})
        return lambda message, _: supernode_app(message, context)

    arguments = ["model=mlp", "model.rounds=12"]
    job = replace(deployment.job(*arguments), stateless_hospitals=True)
    coordinate(InlineGrid(map(node, deployment.names)), job)
    assert model_in(job.out) == model_in(deployment.inline(*arguments))


@pytest.mark.parametrize(("arguments", "cause"), [("modle=glm", "modle"), ("model=glmm", "glmm"), ("out='a", "quot")])
def test_a_mistake_in_the_arguments_fails_the_run_with_one_message(logged, arguments, cause):
    with pytest.raises(ConsiliumError, match=cause):
        superlink_app(InlineGrid([]), Context(1, 1, {}, RecordDict(), {"arguments": arguments}))
    (said,) = logged
    assert said.startswith("Error: ") and "\n" not in said


def test_the_bundle_that_goes_to_every_node_is_two_files():
    files = {path.name for path in (ROOT / "flower-app").iterdir() if path.name != "__pycache__"}
    assert files == {"pyproject.toml", "consilium_app.py"}
