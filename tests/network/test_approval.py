"""A hospital takes part only in what its policy allows and its operator has approved, and logs the rest."""

import hashlib
import io
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from client.commands.approve import approve
from client.commands.audit import print_audit
from client.gate.approval import APPROVALS_FILE, Approval, count_run, record
from client.gate.audit import AUDIT_FILE
from common.errors import ConsiliumError
from common.protocol.certificates import Identity, fingerprint
from common.protocol.messages import Payload, addressed
from common.protocol.plan import Plan
from common.protocol.policy import Policy, Refusal
from server.federation.messenger import Declined
from simulation.network import DATA, add_hospital
from tests.network.deployment import CONSENTING, TRAINING, Deployment, interrupted_run, kind_of
from tests.support import synthetic_table, write_study

FEW_TREES = ["model=xgboost", "model.trees=1"]


def last(deployment, name="north"):
    entry = deployment.audit(name)[-1]
    return entry["kind"], entry["outcome"]


def sums_sent(deployment):
    return [entry for name in deployment.names for entry in deployment.audit(name) if "masked_with" in entry]


def altering(kind, change):
    """A coordinator that changes each question of this kind on its way."""

    def through(app):
        def altered(message, context):
            if kind_of(message) == kind:
                envelope = Payload.inside(message).value()
                change(envelope)
                message.content = Payload.of(envelope).content()
            return app(message, context)

        return altered

    return through


def approve_all(deployment, seeds=None, max_depth=None, max_bin=None):
    for name in deployment.names:
        approve(deployment.network / name, seeds, max_depth, max_bin, confirmed=True)


@pytest.mark.parametrize(
    "argument",
    [
        "seed=100",
        "split.test=0.25",
        "split.validation=0",
        "folds=3",
        "study",
        "roster",
        "roles",
        "model=logistic",
        "model.ridge=1",
        "model.penalty=firth",
        "imputation=mean",
        "imputations=5",
        "bootstrap=20",
        "compare=[mlp]",
        "threshold=0.3",
        "features=discrete",
        "min_cell=6",
    ],
)
def test_what_was_not_approved_is_refused_and_logged(deployment, argument):
    arguments, deployment.approving = [argument], False
    if argument == "study":
        arguments = write_study(deployment.folder, synthetic_table(50).drop(columns=["hospital", "x5"]))[:1]
    elif argument == "roster":
        add_hospital(deployment.network / "east", deployment.address, CONSENTING, "none", synthetic_table(50))
        arguments = []
    elif argument == "roles":
        for name in deployment.names:
            deployment.edit_site(name, policy={"min_sites": 1, "own_results": True})
        arguments = ["test_hospitals=[west]", "split.test=0.2"]
    with pytest.raises(Declined, match=r"north, south, west each decline: it has not approved"):
        deployment.inline(*arguments)
    assert last(deployment) == ("Open", "refused: not_approved") and not sums_sent(deployment)


def test_approving_folds_of_hospitals_does_not_approve_the_checked_run_without_them(tmp_path):
    """In that one the other hospitals see the totals, of which the operator was not told."""
    deployment = Deployment(tmp_path, policy=Policy(own_results=True, min_sites=2), approved=False)
    with pytest.raises(Declined):
        deployment.inline("folds=hospitals")
    approve_all(deployment)
    assert (deployment.inline("folds=hospitals") / "results.json").exists()
    with pytest.raises(Declined, match="not approved"):
        deployment.inline()


def test_an_approval_has_ceilings_on_seeds_depth_and_bins(tmp_path):
    deployment = Deployment(tmp_path, approved=False)
    with pytest.raises(Declined):
        deployment.inline(*FEW_TREES)
    approve_all(deployment, seeds=(0, 2), max_depth=3, max_bin=16)
    assert (deployment.inline(*FEW_TREES, "model.max_bin=16", "seed=2") / "results.json").exists()
    for beyond in (["model.max_bin=17"], ["model.max_bin=16", "model.max_depth=4"], ["model.max_bin=16", "seed=3"]):
        with pytest.raises(Declined, match="not approved"):
            deployment.inline(*FEW_TREES, *beyond)


def test_approving_private_trees_shows_the_budget_and_allows_no_exact_model(tmp_path, capsys):
    deployment, private = (
        Deployment(tmp_path, policy=Policy(), approved=False),
        ["model=private_trees", "model.epsilon=1"],
    )
    with pytest.raises(Declined, match="not approved"):
        deployment.inline(*private)
    approve_all(deployment)
    assert "spent in 0 runs" in capsys.readouterr().out
    deployment.inline(*private)
    print_audit(deployment.network / "north")
    assert "spent in 1 run " in capsys.readouterr().out
    with pytest.raises(Declined, match="not approved"):
        deployment.inline("model=glm")


def test_changed_data_needs_a_new_approval_which_says_why(deployment, capsys):
    data = deployment.network / "south" / DATA
    data.write_text("\n".join(data.read_text().splitlines()[:-1]))
    with pytest.raises(Declined, match="south declines: its data has changed"):
        deployment.inline()
    approve(deployment.network / "south", None, None, None, confirmed=True)
    assert "before with other data. Two runs can be subtracted" in capsys.readouterr().out
    assert (deployment.inline() / "results.json").exists()


@pytest.mark.parametrize(("seeds", "warned"), [(None, False), ((0, 9), True)])
def test_approving_private_trees_for_several_seeds_says_what_that_costs(tmp_path, capsys, seeds, warned):
    deployment = Deployment(tmp_path, approved=False)
    with pytest.raises(Declined):
        deployment.inline("model=private_trees")
    approve(deployment.network / "north", seeds, None, None, confirmed=True)
    assert ("Differential privacy does not cover those" in capsys.readouterr().out) == warned


def test_approve_shows_what_is_read_and_revealed_and_with_whom_and_takes_only_yes(tmp_path, capsys, monkeypatch):
    deployment = Deployment(tmp_path, approved=False)
    north = deployment.network / "north"
    with pytest.raises(ConsiliumError, match="No study awaits approval"):
        approve(north, None, None, None, confirmed=True)
    study = write_study(tmp_path, synthetic_table(50).drop(columns="hospital"), description="Plain \u202e words")[0]
    with pytest.raises(Declined):
        deployment.inline(study)
    for answer in ("", "no\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        with pytest.raises(ConsiliumError, match="Not approved"):
            approve(north, None, None, None, confirmed=False)
    assert not (north / APPROVALS_FILE).exists()
    shown = capsys.readouterr().out
    keys = [fingerprint(Identity.read(deployment.network / name).certificate) for name in deployment.names]
    for words in ["200 of this hospital's patients", "smoker (flag)", "seed 0,", *keys, *Policy.model_fields]:
        assert words in shown
    assert "Plain" in shown and "\u202e" not in shown
    monkeypatch.setattr("sys.stdin", io.StringIO("yes\n"))
    approve(north, None, None, None, confirmed=False)
    with pytest.raises(Declined, match=r"^south, west each decline"):
        deployment.inline(study)


@pytest.mark.parametrize(
    ("rule", "policy", "arguments"),
    [
        ("min_sites", {"min_sites": 4}, []),
        ("tree_histograms", {}, FEW_TREES),
        ("tree_histograms", {}, ["top_k=2"]),
        ("own_results", {}, ["baselines=[local]"]),
        ("own_results", {}, ["model=logistic", "strategy.fraction=0.5"]),
    ],
)
def test_a_run_that_a_policy_forbids_stops_before_any_sum_naming_hospital_and_rule(tmp_path, rule, policy, arguments):
    deployment = Deployment(tmp_path, policy=Policy(own_results=True, tree_histograms=True))
    deployment.edit_site("south", policy=policy)
    with pytest.raises(Declined, match=f"^south declines: its policy `{rule}`"):
        deployment.inline(*arguments)
    assert not sums_sent(deployment)


def without_west(envelope):
    del envelope["question"]["plan"]["roster"]["west"]


def swap_key(envelope):
    envelope["question"]["offers"]["south"]["public_key"] = X25519PrivateKey.generate().public_key().public_bytes_raw()


def swap_offers(envelope):
    offers = envelope["question"]["offers"]
    offers["south"], offers["west"] = offers["west"], offers["south"]


@pytest.mark.parametrize(
    ("kind", "change", "reason"),
    [
        ("Open", without_west, "min_sites"),
        ("Open", lambda envelope: envelope["question"]["plan"].update(own_results=True), "own_results"),
        ("Open", lambda envelope: envelope["question"]["plan"]["settings"].update(min_cell=4), "min_cell"),
        ("Peers", swap_key, "keys"),
        ("Peers", swap_offers, "keys"),
        ("Peers", lambda envelope: envelope["question"]["offers"].pop("west"), "keys"),
        ("NewtonStep", lambda envelope: envelope.update(among=["north"]), "own_results"),
        ("NewtonStep", lambda envelope: envelope.update(counter=1), "out_of_scope"),
    ],
    ids=["two hospitals", "own results", "min_cell", "key", "offers", "peer left out", "alone", "used counter"],
)
def test_a_hospital_holds_to_its_rules_whatever_the_coordinator_sends(deployment, kind, change, reason):
    with pytest.raises(Declined):
        deployment.inline(through=altering(kind, change))
    assert last(deployment) == (kind, f"refused: {reason}")
    assert not [entry for entry in sums_sent(deployment) if entry["kind"] in TRAINING]


@pytest.mark.parametrize(
    ("question", "logged_as"),
    [
        ({"kind": "Rows", "question": {}}, ("unreadable", "refused: malformed")),
        ({"kind": "KeepOwnLayers", "question": {"round": 0}}, ("KeepOwnLayers", "refused: unexpected")),
    ],
)
def test_a_question_outside_the_approved_study_is_refused_and_logged(deployment, question, logged_as):
    with pytest.raises(Declined):
        deployment.inline(through=altering("NewtonStep", lambda envelope: envelope.update(question)))
    assert last(deployment) == logged_as


def test_a_sum_outside_any_run_is_refused(deployment):
    deployment.inline()
    question = Payload.of({"kind": "Census", "question": {"parts": ["train"]}, "counter": 10**6})
    reply = deployment.app("north")(addressed(question.content(), 2), None)
    assert Payload.inside(reply) == Payload.of({"refusal": "no_session"})


def test_the_audit_log_has_the_size_and_hash_of_everything_sent_and_audit_sums_it_up(deployment, capsys):
    sent = []

    def through(app):
        def recording(message, context):
            reply = app(message, context)
            if message.metadata.dst_node_id == 2:
                sent.append((kind_of(message), b"".join(Payload.inside(reply))))
            return reply

        return recording

    deployment.inline(through=through)
    with pytest.raises(Declined):
        deployment.inline("seed=100", through=through)
    entries, log = deployment.audit("north"), deployment.network / "north" / AUDIT_FILE
    assert [(entry["kind"], entry["size"], entry["sha256"]) for entry in entries] == [
        (kind, len(data), hashlib.sha256(data).hexdigest()) for kind, data in sent
    ]
    assert {entry["study"] for entry in entries if entry["kind"] != "Hello"} == {"trial"}
    log.write_text(f"{log.read_text()}\n{json.dumps(entries[0])[:30]}")  # torn by a power cut
    print_audit(log.parent)
    summary = capsys.readouterr().out
    assert f"{len(sent) - 1} answers, 1 refusals, {sum(len(data) for _, data in sent):,} bytes" in summary
    assert "refused: not_approved" in summary and "Unreadable lines" in summary


def test_a_hospital_that_cannot_write_its_audit_log_sends_nothing(deployment):
    app = deployment.app("north")
    (deployment.network / "north" / AUDIT_FILE).mkdir()
    hello = Payload.of({"kind": "Hello", "question": {"nonce": bytes(16)}})
    assert Payload.inside(app(addressed(hello.content(), 2), None)) == Payload.of({"refusal": "fault"})


def test_an_approval_fixes_epsilon_and_the_saved_model(tmp_path, capsys):
    deployment = Deployment(tmp_path)
    first, second = (deployment.inline(f"model.ridge={ridge}") / "model" for ridge in (1, 2))
    deployment.approving = False
    private = ["model=private_trees", "model.trees=15"]
    for approved, other in (
        ([f"saved_model={first}"], [f"saved_model={second}"]),
        ([*private, "model.epsilon=1"], [*private, "model.epsilon=2"]),
    ):
        with pytest.raises(Declined, match="not approved"):
            deployment.inline(*approved)
        approve_all(deployment)
        deployment.inline(*approved)
        with pytest.raises(Declined, match="not approved"):
            deployment.inline(*other)
    shown = capsys.readouterr().out
    assert hashlib.sha256((first / "model.json").read_bytes()).hexdigest() in shown and "epsilon=1.0" in shown
    assert "Every hospital above sees those sums too" in shown


def test_an_approval_covers_only_so_many_runs_and_a_resumed_or_declined_one_is_not_counted(tmp_path):
    deployment = Deployment(tmp_path, approved=False)
    for name in deployment.names:
        with pytest.raises(Declined):
            deployment.inline()
        approve(deployment.network / name, None, None, None, confirmed=True, runs=2)
    deployment.inline(out=interrupted_run(deployment))
    deployment.inline()
    with pytest.raises(Declined, match=r"north, south, west each decline.*runs are used up"):
        deployment.inline()
    with pytest.raises(ConsiliumError, match="Approve at most 40 seeds"):
        approve_all(deployment, seeds=(0, 40))


BINARY = {"label": "bits", "items": [{"when": f"x{k % 6} > {k // 6}", "points": 2**k} for k in range(10)]}


@pytest.mark.parametrize(
    ("arguments", "study", "why"),
    [
        (["model=logistic", "model.batch_size=1"], {}, "batch_size is below 32"),
        (["model=mlp", "model.learning_rate=50"], {}, "learning_rate is above 1"),
        (["model=mlp", "model.rounds=99999"], {}, "rounds is above 2,000"),
        ([], {"scores": {"bits": BINARY}}, "could spell out a patient's findings"),
        ([], {"subgroups": {f"g{k}": f"x0 > {k}" for k in range(21)}}, "at most 20 subgroups"),
    ],
)
def test_a_plan_that_could_single_a_patient_out_is_refused_even_if_it_was_approved(deployment, arguments, study, why):
    arguments = [*arguments, write_study(deployment.folder, synthetic_table(50).drop(columns="hospital"), **study)[0]]
    with pytest.raises(ConsiliumError, match=f"No hospital can approve this run.*{why}"):
        deployment.job(*arguments)
    # The coordinator's own check is passed with a min_cell of 1, which the hospitals then raise.
    deployment.approve(*arguments, "min_cell=1")
    with pytest.raises(Declined, match="could single a patient out"):
        deployment.inline(*arguments, "min_cell=1")
    assert last(deployment) == ("Open", "refused: unsafe") and not sums_sent(deployment)


def test_another_plan_under_a_used_runs_name_counts_as_another_run(deployment):
    job, north = deployment.job(), deployment.network / "north"
    first = Plan(study=job.study, roster=job.roster, settings=job.settings, own_results=False)
    second = first.model_copy(update={"settings": job.settings.model_copy(update={"seed": 1})})
    (north / APPROVALS_FILE).unlink()
    record(north, Approval.of(first, b"data").model_copy(update={"seeds": (0, 1)}))
    for _ in range(2):
        count_run(north, first, "run", b"data")
    with pytest.raises(Refusal, match="not_approved"):
        count_run(north, second, "run", b"data")
