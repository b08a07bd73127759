"""A run that is too large is refused before any data is read, on both sides, and stored files still open."""

import time
from dataclasses import replace

import pytest
import torch

from client.app import HospitalApp
from client.site import Site
from common.errors import ConsiliumError
from common.models.limits import check_run_size, network_size
from common.models.networks import Network
from common.study import load_study
from server.app import coordinate
from server.federation.messenger import Declined
from simulation.runtimes import InlineGrid
from tests.network.deployment import Deployment
from tests.support import configure, run, synthetic_table, write_study


def study_of(folder, categories, levels):
    """Its data file lacks every variable, so reading it would give another error."""
    variable = {"type": "category", "levels": [f"c{level}" for level in range(levels)]}
    return write_study(folder, synthetic_table(50), variables={f"v{place}": variable for place in range(categories)})


@pytest.mark.parametrize(
    ("categories", "levels", "arguments", "message"),
    [
        (150, 1000, ["model=xgboost"], "makes 150,000 columns, and the limit is 20,000"),
        (2, 5, ["model=mlp", "model.hidden=[2048,2048,2048]"], "8,411,136 connections"),
        (10, 100, ["model=cnn", "model.hidden=[64,64]"], "12,544,000 connections over 1,000 columns"),
        (10, 100, ["model=cnn", "model.hidden=[512]"], "512,000 hidden units"),
    ],
)
def test_a_simulation_past_a_limit_is_refused_at_once(tmp_path, categories, levels, arguments, message):
    study, started = study_of(tmp_path, categories, levels), time.process_time()
    with pytest.raises(ConsiliumError, match=message):
        run(tmp_path, *study, *arguments)
    assert time.process_time() - started < 5


def test_default_networks_fit_the_widest_study_and_top_k_makes_room_for_larger_ones(tmp_path):
    study = load_study(study_of(tmp_path, 200, 100)[0].removeprefix("study="))

    def check(*arguments):
        check_run_size(study, configure(tmp_path, *arguments).settings(test_hospitals=False))

    check("compare=[mlp,cnn]")
    check("model=mlp", "model.hidden=[1024]", "top_k=20")
    with pytest.raises(ConsiliumError, match="over 20,000 columns"):
        check("model=mlp", "model.hidden=[1024]")


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_the_size_is_that_of_the_network_that_is_built(tmp_path, name):
    settings = configure(tmp_path, f"model={name}", "model.hidden=[5,7]").settings(test_hospitals=False)
    model, values, connections, units = settings.candidates[name].model, torch.zeros(1, 11), 0, 0
    for layer in Network(model, 11, 3).module:
        values = layer(values)
        connections += layer.weight[0].numel() * values.numel() if hasattr(layer, "weight") else 0
        units += values.numel() if isinstance(layer, torch.nn.ReLU) else 0
    assert network_size(model, 11, 3) == (connections, units)


def test_the_coordinator_and_each_hospital_refuse_by_themselves(tmp_path, monkeypatch):
    huge, errors, read = study_of(tmp_path, 21, 1000)[0], [], []
    monkeypatch.setattr("client.app.log.error", lambda text, *values: errors.append(text % values))
    with Deployment(tmp_path) as deployment:
        with pytest.raises(ConsiliumError, match="makes 21,000 columns"):
            deployment.job(huge)
        job = replace(deployment.job(), study=load_study(huge.removeprefix("study=")))
        sites = [replace(Site.at(deployment.network / name), patients=lambda *_: read.append(1)) for name in job.roster]
        with pytest.raises(Declined):
            coordinate(InlineGrid(map(HospitalApp, sites)), job)
    assert len(errors) == 3 and all("makes 21,000 columns" in error for error in errors) and not read
