"""Processes are killed, and links cut and frozen, in mid-training. CONSILIUM_FAULT_TRIALS sets how many runs."""

import os
import random
from contextlib import ExitStack

import pytest

from server.federation.checkpoint import CHECKPOINT_FILE
from simulation.relay import Relay
from tests.network.deployment import TRAINING, masks_used, model_in
from tests.network.processes import until

TRIALS = int(os.environ.get("CONSILIUM_FAULT_TRIALS", 3))
BOOSTING = ["model=xgboost", "model.trees=150", "model.max_bin=32", "model.early_stopping=0"]
AVERAGING = ["model=mlp", "model.rounds=400", "model.steps=1", "model.early_stopping=0"]
RUNS = {"boosting": BOOSTING, "fedavg": AVERAGING, "fedbn": [*AVERAGING, "strategy=fedbn"]}
KINDS = ("boosting", "fedavg", "fedbn", "boosting", "fedavg", "boosting")
RTT_MS = 8  # Training then lasts some seconds on any machine, which leaves time for a checkpoint and every fault.


class Trial:
    def __init__(self, deployment, relays, arguments):
        self.deployment, self.relays, self.arguments, self.out = deployment, relays, arguments, deployment.new_out()
        self.hospitals = {name: deployment.hospital(name) for name in deployment.names}
        self.coordinator = deployment.coordinator(self.out, *arguments)

    def training_answers(self, name):
        return [entry for entry in self.deployment.audit(name) if entry["kind"] in TRAINING]

    def wait_for(self, condition):
        until(lambda: condition() or not self.coordinator.running, lambda: self.coordinator.output)
        assert condition(), self.coordinator.output

    def strike(self, fault, name, after):
        """Lets `after` more exchanges pass. That training then goes on under new keys shows that the fault hit it."""
        count = len(self.training_answers(name))
        self.wait_for(lambda: len(self.training_answers(name)) >= count + after)
        old_keys = {entry["keys"] for entry in self.training_answers(name)}
        fault(name)
        self.wait_for(lambda: self.training_answers(name)[-1]["keys"] not in old_keys)

    def kill_hospital(self, name):
        self.hospitals[name].kill()
        self.hospitals[name] = self.deployment.hospital(name)

    def kill_coordinator(self, _):
        self.wait_for((self.out / CHECKPOINT_FILE).exists)
        self.coordinator.kill()
        self.coordinator = self.deployment.coordinator(self.out, *self.arguments)
        self.coordinator.says("Resuming run")

    def cut_link(self, name):
        self.relays[name].cut()

    def freeze_link(self, name):
        losses = self.coordinator.output.count("Lost ")
        self.relays[name].flowing.clear()
        self.coordinator.says("Lost ", losses + 1)
        self.relays[name].flowing.set()


def own_models(deployment):
    """FedBN's, in the order of the runs."""
    found = (sorted(deployment.network.glob(f"{name}/results/*/model-own-layers/*")) for name in deployment.names)
    return [[path.read_bytes() for path in paths] for paths in found]


@pytest.mark.parametrize(("seed", "kind"), [(seed, KINDS[seed % len(KINDS)]) for seed in range(TRIALS)])
def test_faults_in_mid_training_change_nothing_in_the_model_and_no_mask_is_used_twice(deployment, seed, kind):
    chance, arguments = random.Random(seed), [*RUNS[kind], f"seed={seed}"]
    deployment.keep_alive_every(1)
    with ExitStack() as stack:
        relays = {name: stack.enter_context(Relay(deployment.port, RTT_MS)) for name in deployment.names}
        for name, relay in relays.items():
            deployment.edit_site(name, coordinator=f"127.0.0.1:{relay.port}")
        trial = Trial(deployment, relays, arguments)
        for fault in chance.sample([trial.kill_hospital, trial.kill_coordinator, trial.cut_link, trial.freeze_link], 4):
            trial.strike(fault, chance.choice(deployment.names), after=chance.randint(1, 60))
        trial.coordinator.ends()

    for name in deployment.names:
        masks = masks_used(deployment.audit(name))
        assert len(set(masks)) == len(masks) > 300
        assert len({entry["keys"] for entry in trial.training_answers(name)}) >= 5
        assert trial.hospitals[name].running and "Traceback" not in trial.hospitals[name].output
    assert sorted(path.name for path in trial.out.iterdir() if "checkpoint" in path.name) == []
    disturbed = own_models(deployment)
    assert all(disturbed) == (kind == "fedbn")
    assert model_in(trial.out) == model_in(deployment.inline(*arguments))
    assert own_models(deployment) == [2 * models for models in disturbed]
