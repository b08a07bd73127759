"""A coordinator that departs from the approved analysis is refused before another answer leaves."""

import copy
import re
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from client.commands.approve import approve
from common.errors import ConsiliumError
from common.models.trees import Trees
from common.protocol.messages import Payload, reply_to
from common.protocol.policy import Policy
from common.protocol.questions.kinds import DECLARED, Sum
from common.values import pack, unpack
from server.app import coordinate
from server.federation.messenger import Declined
from server.report import write_report
from server.results import Results
from tests.network.deployment import Deployment, kind_of, model_in
from tests.support import (
    EVERY_TERM,
    RESAMPLED,
    inline_network,
    runs_of_other_kinds,
    synthetic_table,
    table_for_every_question,
    write_study,
)

MODELS = {
    "logistic": (["model=logistic"], "Gradient"),
    "mlp": (["model=mlp", "model.rounds=3"], "LocalUpdate"),
    "cnn": (["model=cnn", "model.rounds=3"], "LocalUpdate"),
    "glm": (["model=glm"], "NewtonStep"),
    "private_trees": (["model=private_trees", "model.trees=45", "model.epsilon=1"], "Leaves"),
}
"""With the question that trains it."""


def variations(value):
    """The value with one part changed: each field in turn, and the last item of a list."""
    if isinstance(value, dict):
        for key in value.keys() - {"kind"}:
            yield from (value | {key: changed} for changed in islice(variations(value[key]), 2))
    elif isinstance(value, list):
        yield from ([*value[:-1], changed] for changed in variations(value[-1])) if value else [[0]]
        yield from [value[:-1]] * bool(value)
    elif isinstance(value, np.ndarray) and value.size:
        changed = value.copy()
        changed.flat[np.abs(np.where(np.isfinite(value), value, 0)).argmax()] *= (
            1.0001 if value.dtype.kind == "f" else 1
        )
        changed.flat[value.size // 2] += 1 if value.dtype.kind == "i" else 1e-4
        yield changed
    elif isinstance(value, bool | int | float):
        yield not value if isinstance(value, bool) else value + 1 if isinstance(value, int) else value * 0.999 - 1e-6
    elif isinstance(value, str):
        yield {"train": "test", "validation": "train", "test": "train"}.get(value, f"{value}.")


def another_question(envelope, earlier):
    question = envelope["question"]
    key = "shapes" if "shapes" in question else "model" if "model" in question else "weights"
    inner = {"shapes": "splits", "model": "weights"}.get(key)
    if inner:
        question[key][inner].flat[1] += 1
    else:
        question[key][0] += 0.001


def another_shared_value(envelope, earlier):
    envelope["shared"] = {name: model_changed(value) for name, value in envelope["shared"].items()}


def model_changed(model):
    model["design"]["terms"][0]["centre"] += 0.01
    return model


def changing_the_last_turn(change):
    def cheat(envelope, earlier):
        turn = unpack(envelope["recap"]["turns"][-1])
        change(turn)
        envelope["recap"]["turns"][-1] = pack(turn)

    return cheat


def add_one(turn):
    turn["total"]["lanes"][0] += 1


def an_earlier_total(envelope, earlier):
    envelope["recap"]["turns"][-1] = earlier["recap"]["turns"][-1]


def an_earlier_question(envelope, earlier):
    envelope |= {key: earlier[key] for key in ("kind", "question")}


def no_total(envelope, earlier):
    envelope["recap"]["turns"] = []


def another_final_model(envelope, earlier):
    model_changed(envelope["question"]["model"]["model"])


class Cheat:
    """Stands in for the grid's delivery, and alters the second message of a kind, or the only one, for `victims`."""

    def __init__(self, deliver, kind, change, victims=slice(None)):
        self._deliver, self._kind, self._change, self._victims = deliver, kind, change, victims
        self._seen, self._earlier = 0, None

    def __call__(self, messages, timeout=None):
        honest = Payload.inside(messages[0]).value()
        self._seen += honest["kind"] == self._kind or (
            self._kind == "shared" and "judged" in str(list(honest.get("shared", ())))
        )
        if self._seen == (1 if self._kind in ("Finish", "shared") else 2) and self._change:
            for message in messages[self._victims]:
                self._change(envelope := Payload.inside(message).value(), self._earlier)
                message.content = Payload.of(envelope).content()
            self._change = None
        self._earlier = honest
        return self._deliver(messages, timeout=timeout)


def without_the_last_share(deliver, kind):
    """The total is then over two hospitals."""

    def delivering(messages, timeout=None):
        replies = deliver(messages, timeout=timeout)
        if kind_of(messages[0]) == kind:
            head, lanes = Payload.inside(replies[-1])
            replies[-1].content = Payload(head, bytes(len(lanes))).content()
        return replies

    return delivering


@pytest.mark.parametrize(("arguments", "training"), MODELS.values(), ids=MODELS)
def test_each_change_is_refused_by_real_hospitals_before_another_answer_leaves(tmp_path, arguments, training):
    with Deployment(tmp_path, policy=Policy()) as deployment, deployment.grid() as grid:
        for name in deployment.names:
            deployment.hospital(name)
        deliver = grid.send_and_receive
        cheats = {
            "a question": (Cheat(deliver, training, another_question), "unexpected"),
            "a shared value": (Cheat(deliver, "shared", another_shared_value), "unexpected"),
            "a total": (Cheat(deliver, training, changing_the_last_turn(add_one)), "forged_total"),
            "a total from before": (Cheat(deliver, training, an_earlier_total), "forged_total"),
            "the order": (Cheat(deliver, training, an_earlier_question), "unexpected"),
            "a step skipped": (Cheat(deliver, training, no_total), "unexpected"),
            "the roster of a total": (without_the_last_share(deliver, training), "forged_total"),
            "the roster of a question": (
                Cheat(deliver, training, lambda one, _: one.update(among=["north", "south", "west"][::-1])),
                "own_results",
            ),
            "the final model": (Cheat(deliver, "Finish", another_final_model), "unexpected"),
        }
        for what, (grid.send_and_receive, code) in cheats.items():
            job, before = deployment.job(*arguments), len(deployment.audit("north"))
            with pytest.raises(Declined, match="north, south, west each decline"):
                coordinate(grid, job)
            for name in deployment.names:
                *answered, last = (entry["outcome"] for entry in deployment.audit(name)[before:])
                assert last == f"refused: {code}" and set(answered) == {"answered"}, what
            assert not (job.out / "model").exists() and not list(deployment.network.glob("*/results/*/model")), what
        grid.send_and_receive = deliver
        coordinate(grid, job := deployment.job(*arguments))
        (kept,) = deployment.network.glob("north/results/*/model")
        assert model_in(kept.parent) == model_in(job.out)


def test_hospitals_that_are_asked_questions_alike_but_not_the_same_catch_it_in_the_total(tmp_path):
    def last_bit(envelope, _):
        weights = envelope["question"]["model"]["weights"]
        weights[0, 0] = np.nextafter(weights[0, 0], 9)

    study = write_study(tmp_path, synthetic_table(400))
    with inline_network(tmp_path, *study, "model=glm", policy=Policy(), checks=True) as (grid, job):
        grid.send_and_receive = Cheat(grid.send_and_receive, "NewtonStep", last_bit, slice(1))
        with pytest.raises(ConsiliumError, match="is not the sum of all the hospitals' answers"):
            coordinate(grid, job)


@pytest.mark.parametrize(
    "change",
    [
        lambda choices: [np.array(1 - one) for one in choices],
        lambda choices: choices[:-1],
        lambda choices: [*choices, choices[0]],
    ],
    ids=["reversed", "one fewer", "one more"],
)
def test_a_choice_that_is_not_a_close_call_is_the_hospitals_own(tmp_path, change):
    study = write_study(tmp_path, synthetic_table(400))
    with inline_network(tmp_path, *study, "model=glm", policy=Policy(), checks=True) as (grid, job):
        cheat = changing_the_last_turn(lambda turn: turn.update(choices=change(turn["choices"])))
        grid.send_and_receive = Cheat(grid.send_and_receive, "NewtonStep", cheat)
        with pytest.raises(Declined, match="not the step that the approved analysis takes next"):
            coordinate(grid, job)


def test_no_declared_question_is_answered_out_of_turn_or_with_any_field_changed(tmp_path, monkeypatch):
    """After each refusal the coordinator opens the run again, so this also has hospitals catch up some 200 times."""
    monkeypatch.setattr("server.federation.roster._FIRST_PAUSE_S", 0)
    monkeypatch.setattr("client.local.figures.draw_explanations", lambda *_: None)
    study = write_study(
        tmp_path,
        table_for_every_question(500),
        subgroups={"smokers": "smoker"},
        **EVERY_TERM | {"formulas": {"small": "x0 * smoker"}},
    )
    histograms = {"round": 0, "level": 0, "trees": Trees.stumps(0, 1), "columns": [0], "wanted": [[0, 0]]}
    specimens, pending, refused = {"Histograms": histograms}, [], Counter()

    def hostile(hospital):
        def through(message, context):
            honest = Payload.inside(message).value()
            if issubclass(DECLARED[kind := honest["kind"]], Sum) and kind not in specimens:
                pending.extend({"question": changed} for changed in variations(honest["question"]))
                pending.extend({"shared": changed} for changed in variations(honest["shared"]))
                # Each kind is also sent out of turn, in place of the next new one.
                pending.append(dict(zip(("kind", "question"), list(specimens.items())[-1], strict=True)))
                specimens[kind] = copy.deepcopy(honest["question"])
            if not pending or not issubclass(DECLARED[kind], Sum):
                return hospital(message, context)
            message.content = Payload.of(sent := honest | pending.pop()).content()
            reason = Payload.inside(hospital(message, context)).value().get("refusal")
            assert reason in ("unexpected", "malformed"), sent
            refused[sent["kind"]] += reason == "unexpected"
            return reply_to(message, Payload.of({"refusal": "no_session"}))

        return through

    runs = (
        ["model=private_trees", "model.trees=20"],
        [
            "model=glm",
            "model.ridge=1",
            "folds=2",
            "compare=[mlp/fedbn]",
            "explain.patients=50",
            "imputation=mean",
            "formula=all",
        ],
        [*RESAMPLED, "compare=[glm/firth]"],
    )
    for arguments in (*([*study, *one] for one in runs), *runs_of_other_kinds(tmp_path)):
        with inline_network(tmp_path, *arguments, "sites=3", policy=Policy(), checks=True) as (grid, job):
            grid.apps[2] = hostile(grid.apps[2])
            coordinate(grid, replace(job, wait_s=300))
    assert set(+refused) == {name for name, kind in DECLARED.items() if issubclass(kind, Sum)}


def test_a_hospital_that_is_far_behind_catches_up_in_several_messages(tmp_path, monkeypatch):
    monkeypatch.setattr("server.federation.transcript._AT_A_TIME", 3000)
    study, kinds = write_study(tmp_path, synthetic_table(600)), Counter()
    with inline_network(tmp_path, *study, "sites=2", "test_sites=2", checks=True) as (grid, job):
        deliver = grid.send_and_receive
        grid.send_and_receive = lambda messages, timeout: kinds.update(map(kind_of, messages)) or deliver(messages)
        assert coordinate(grid, job).results.unchecked == ()
    assert kinds["Recap"] > 10 and len(list(job.out.glob("hospitals/*/results/*/model"))) == 4


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["model=xgboost", "model.trees=2"], "exact tree histograms"),
        (["model=glm", "top_k=2"], "exact tree histograms"),
        (["model=glm", "baselines=[local]"], "part of the roster"),
        (["model=glm", "folds=hospitals"], "part of the roster"),
        (["model=logistic", "strategy.fraction=0.7"], "part of the roster"),
    ],
)
def test_a_run_that_cannot_be_checked_says_so_and_shows_hospitals_no_total(tmp_path, capsys, arguments, why):
    deployment = Deployment(tmp_path, policy=Policy(own_results=True, tree_histograms=True), approved=False)
    with pytest.raises(Declined):
        deployment.inline(*arguments)
    for name in deployment.names:
        approve(deployment.network / name, None, None, None, confirmed=True)
    assert re.search(
        f"cannot check this run, since .*{why}.\nSuch a run trusts the coordinator", capsys.readouterr().out
    )

    def through(app):
        def told_nothing(message, context):
            assert not Payload.inside(message).value().get("recap")
            return app(message, context)

        return told_nothing

    out = deployment.inline(*arguments, through=through)
    write_report(Results.read(out), out)
    assert re.search(
        f"not checked, since .*{why}. Such a run trusts the coordinator", (out / "report.html").read_text()
    )


def test_a_coordinator_cannot_make_a_run_unchecked_by_sending_no_totals(deployment):
    def through(app):
        def silent(message, context):
            message.content = Payload.of(Payload.inside(message).value() | {"recap": None}).content()
            return app(message, context)

        return silent

    with pytest.raises(Declined, match="not the step"):
        deployment.inline(through=through)
    assert not [entry for entry in deployment.audit("north") if "masked_with" in entry]
