"""All that the coordinator receives, recorded over whole runs."""

from collections import defaultdict

import numpy as np
import pytest

from client.gate.release import release
from common.protocol.policy import Policy
from common.protocol.questions.kinds import DECLARED, Sum
from tests.support import (
    EVERY_TERM,
    RESAMPLED,
    add_up,
    recorded,
    runs_of_other_kinds,
    table_for_every_question,
    write_study,
)

EVERYTHING = [*RESAMPLED, "folds=2", "compare=[xgboost,mlp/fedbn,glm/firth]", "explain.patients=10000"]
POLICY = Policy(tree_histograms=True)


def sums_in(exchanges):
    """(kind, layout, each hospital's share) for every masked answer."""
    for exchange in exchanges:
        (question, reply), *_ = exchange.values()
        if issubclass(DECLARED[question["kind"]], Sum):
            yield question["kind"], reply.value()["layout"], [payload.lanes for _, payload in exchange.values()]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The same runs twice, and every answer of the first as it was before masking."""
    folder, plain = tmp_path_factory.mktemp("traffic"), defaultdict(list)
    table = table_for_every_question(1200)
    study = write_study(folder, table, subgroups={"smokers": "smoker == 1"}, **EVERY_TERM)
    answer, every = release, [[*study, *EVERYTHING], *runs_of_other_kinds(folder)]

    def exchanges():
        return [
            one for arguments in every for one in recorded(folder, *arguments, "distribution=real", policy=POLICY)[1]
        ]

    def noting(cohort, *question):
        sums = answer(cohort, *question)
        plain[cohort.name].append([np.array(array) for array in sums])
        return sums

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("client.local.figures.draw_explanations", lambda *_: None)
        second = exchanges()
        patch.setattr("client.gate.session.release", noting)
        first = exchanges()
    return first, second, list(zip(*plain.values(), strict=True))


def test_shares_add_up_to_the_true_total(runs):
    first, _, plain = runs
    for (_, layout, shares), truth in zip(sums_in(first), plain, strict=True):
        for found, *own in zip(add_up(layout, shares), *truth, strict=True):
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, sum(own), rtol=1e-9, atol=1e-9)
            else:
                assert np.array_equal(found, sum(array.astype(np.int64) for array in own))


def test_every_share_is_masked_and_differs_from_run_to_run(runs):
    first, second, plain = runs
    kinds = set()
    for (kind, layout, shares), (_, _, again), truth in zip(sums_in(first), sums_in(second), plain, strict=True):
        kinds.add(kind)
        assert all(map(np.array_equal, add_up(layout, shares), add_up(layout, again), strict=True))
        for share, other, own in zip(shares, again, truth, strict=True):
            assert (np.frombuffer(share, np.uint64) != np.frombuffer(other, np.uint64)).all()
            assert not any((a == b).any() for a, b in zip(add_up(layout, [share]), own, strict=True))
    summed = {name for name, kind in DECLARED.items() if issubclass(kind, Sum) and "private" not in kind.__module__}
    assert kinds == summed


def test_nothing_sent_is_per_patient(runs):
    """Hospitals of very different sizes send the same shapes, and in the clear only keys and policy."""
    for exchange in runs[0]:
        heads = [payload.value() for _, payload in exchange.values()]
        if "layout" in heads[0]:
            assert all(head == {"layout": heads[0]["layout"]} for head in heads)
            assert len({len(payload.lanes) for _, payload in exchange.values()}) == 1
        else:
            assert all(set(head) == {"stated"} for head in heads) and not any(p.lanes for _, p in exchange.values())
            assert set(heads[0]["stated"]) <= {
                "certificate",
                "signature",
                "policy",
                "offer",
                "data_tag",
                "checks",
                "sealed_keys",
            }
    shap = [layout for kind, layout, _ in sums_in(runs[0]) if kind == "Importance"]
    assert shap and all(layout == [["f", [11, 1]], ["i", []]] for layout in shap)
