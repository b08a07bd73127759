"""Each question's answer depends on no patient whom its contract leaves out."""

from collections import defaultdict

import numpy as np

from client import answers
from client.cohort import Cohort
from common.protocol.questions.imputation import LastPass
from common.protocol.questions.kinds import DECLARED, Sum
from server.app import coordinate
from tests.support import (
    EVERY_TERM,
    RESAMPLED,
    inline_network,
    runs_of_other_kinds,
    table_for_every_question,
    write_study,
)

RUNS = (
    [*RESAMPLED, "folds=2", "compare=[xgboost,mlp/fedbn,glm/firth]", "explain.patients=50"],
    ["model=private_trees", "model.trees=5"],
)


def test_an_answer_is_the_same_without_the_patients_that_its_question_does_not_declare(tmp_path, monkeypatch):
    answer, kinds = answers.answer, set()
    passes = defaultdict(dict)

    def compared(cohort, question):
        found, plan = answer(cohort, question), cohort.plan
        if isinstance(last := getattr(question, "last", None), LastPass):
            passes[cohort._shared["imputation"].name][last.number] = last.parameters
        if type(question) not in kinds and question.model_dump().get("level", 0) == 0:
            kinds.add(type(question))
            noisy = question.noised(plan).fields if question.noised(plan) else ()
            fewer = Cohort(cohort.site, "other", plan, cohort.patients.take(cohort.rows(*question.exact_parts(plan))))
            fewer.patients.excluded.update(cohort.patients.excluded)
            fewer.share(cohort._shared)
            if job := cohort._shared.get("imputation"):  # As after a restart.
                fewer.share(
                    {"imputation": job.model_copy(update={"passes": (*job.passes, *passes[job.name].values())})}
                )
            for field, one, other in zip(found._fields, found, answer(fewer, question), strict=True):
                assert field in noisy or np.array_equal(one, other), (question, field)
        return found

    monkeypatch.setattr(answers, "answer", compared)
    monkeypatch.setattr("client.local.figures.draw_explanations", lambda *_: None)
    study = write_study(tmp_path, table_for_every_question(), subgroups={"smokers": "smoker"}, **EVERY_TERM)
    for arguments in (*([*study, *one] for one in RUNS), *runs_of_other_kinds(tmp_path)):
        with inline_network(tmp_path, "sites=2", *arguments) as (grid, job):
            coordinate(grid, job)
    assert kinds == {kind for kind in DECLARED.values() if issubclass(kind, Sum) and "tests" not in kind.__module__}
