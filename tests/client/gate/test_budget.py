import json
import os
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from client.gate.budget import DELTA, LEDGER_FILE, Ledger, charge, describe
from common.errors import ConsiliumError
from common.privacy.accounting import rho_for
from common.protocol.policy import Policy, Reason, Refusal

RUN = rho_for(3, DELTA)


def paid(folder, policy, run, rho):
    try:
        charge(folder, policy, run, rho, secrets.token_hex())
    except Refusal as refusal:
        assert refusal.reason is Reason.MAX_EPSILON
        return False
    return True


def test_the_default_budget_covers_seven_runs_at_epsilon_3_and_a_refusal_costs_nothing(tmp_path):
    assert [paid(tmp_path, Policy(), f"run {run}", RUN) for run in range(9)] == [True] * 7 + [False] * 2
    assert Ledger.read(tmp_path).total == pytest.approx(7 * RUN)


def test_a_budget_of_zero_pays_for_nothing(tmp_path):
    assert not paid(tmp_path, Policy(max_epsilon=0), "run", 1e-15)


def test_the_description_names_the_largest_run_that_still_fits(tmp_path):
    policy = Policy(max_epsilon=4)
    assert describe(tmp_path, policy) == (
        "Privacy budget: epsilon 0.00 of 4 spent in 0 runs (delta 1e-05); one more run may use up to 4."
    )
    charge(tmp_path, policy, "first", RUN, secrets.token_hex())
    line = describe(tmp_path, policy)
    largest = float(line.split()[-1].rstrip("."))
    assert "epsilon 3.00 of 4 spent in 1 run " in line
    assert not paid(tmp_path, policy, "second", rho_for(largest + 0.01, DELTA))
    assert paid(tmp_path, policy, "second", rho_for(largest, DELTA))
    assert describe(tmp_path, Policy(max_epsilon=2)).endswith("nothing remains.")


@pytest.mark.parametrize(
    "content",
    ["", "\0" * 40, '{"format": 1, "rho": {"run": 0.2', '{"format": 1}', '{"format": 99, "rho": {}}', "[]"]
    + [json.dumps({"format": 1, "rho": {"run": cost}}) for cost in (-1, float("nan"))],
)
def test_a_damaged_ledger_stops_all_spending_and_is_left_as_it_is(tmp_path, content):
    (tmp_path / LEDGER_FILE).write_text(content)
    with pytest.raises(ConsiliumError, match=r"budget\.json.*restore it from a backup"):
        charge(tmp_path, Policy(), "run", RUN, secrets.token_hex())
    assert (tmp_path / LEDGER_FILE).read_text() == content


def test_a_write_that_fails_half_way_leaves_what_was_spent_before(tmp_path, monkeypatch):
    charge(tmp_path, Policy(), "run", 0.125, secrets.token_hex())

    def tear(descriptor):
        os.ftruncate(descriptor, 10)
        raise OSError("power cut")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="power cut"):
        patch.setattr(os, "fsync", tear)
        charge(tmp_path, Policy(), "run", 0.25, secrets.token_hex())
    charge(tmp_path, Policy(), "run", 0.5, secrets.token_hex())
    assert Ledger.read(tmp_path).total == 0.625


def test_runs_at_the_same_time_cannot_spend_the_same_budget_twice(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        outcomes = list(pool.map(lambda run: paid(tmp_path, Policy(), f"run {run}", RUN), range(12)))
    assert sum(outcomes) == len(Ledger.read(tmp_path).rho) == 7
