"""`analyse` is a function of the plan and the totals alone."""

import pytest

from common.analysis.analyse import analyse
from common.analysis.federation import Exchange
from common.protocol.plan import Plan
from common.values import pack, unpack
from server.publication.publish import Circumstances, publish
from server.run import open_run
from tests.support import inline_network, synthetic_table, write_study

RUNS = {
    "logistic": ["folds=2", "explain.patients=100"],
    "glm": ["model=glm", "test_sites=1", "baselines=[local]"],
    "mlp": ["model=mlp", "model.rounds=12"],
    "xgboost": ["model=xgboost", "model.trees=5", "top_k=3", "compare=[glm]"],
    "private_trees": ["model=private_trees", "model.trees=40"],
}


class Taped(Exchange):
    """Notes all that the analysis says. Its totals are `source`'s."""

    def __init__(self, plan, source, share=lambda *_: None):
        super().__init__(plan)
        self.source, self.pass_on, self.said, self.totals = source, share, [], []

    def _taped(self, verb, question, hospitals):
        self.said.append(pack((verb, type(question).__name__, question, hospitals)))
        self.totals.append(pack(self.source(verb, question, hospitals)))
        return unpack(self.totals[-1])

    def total(self, question, hospitals):
        return self._taped("total", question, hospitals)

    def each(self, question, hospitals):
        return self._taped("each", question, hospitals)

    def choose(self, own, admits):
        assert admits(own)
        return own

    def share(self, name, current):
        self.said.append(pack((name, current and current())))
        self.pass_on(name, current)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("arguments", RUNS.values(), ids=RUNS)
def test_a_runs_totals_alone_give_the_same_questions_and_results(tmp_path, monkeypatch, arguments, classes):
    monkeypatch.setattr("client.local.figures.draw_explanations", lambda *_: None)
    study = write_study(tmp_path, synthetic_table(700, classes), subgroups={"smokers": "smoker"})
    with inline_network(tmp_path, *study, *arguments) as (grid, job):
        real = open_run(grid, job)
        first = Taped(real.plan, lambda verb, *asked: getattr(real, verb)(*asked), real.share)
        lived = analyse(first)
        grid.apps.clear()
    tape = iter(first.totals)
    again = Taped(Plan.model_validate_json(real.plan.model_dump_json()), lambda *_: unpack(next(tape)))
    replayed = analyse(again)
    assert again.said == first.said and len(first.totals) > 20 and next(tape, None) is None
    results = [publish(one, Circumstances("run", None, {})).model_dump_json() for one in (lived, replayed)]
    assert results[0] == results[1] and pack(lived.saved_model()) == pack(replayed.saved_model())
