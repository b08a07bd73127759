"""What the new sums of guided FedAvg could say of one patient."""

from types import SimpleNamespace

import numpy as np
import pytest

from client.answers.averaging.products import cross_products
from common.analysis.fedavg.axes import MOST_MATRICES
from common.models.design import Design
from common.models.saved import SavedModel
from common.privacy.lanes import to_fixed
from common.protocol.questions.averaging import CrossProducts
from common.study import Study
from tests.support import add_up, recorded, run, table_of, write_study

FLAGS, PATIENTS = 40, 1200


def flags_with_twins(seed):
    """x0 and x1 differ in the first patient only, so the difference of their products with a flag is that flag."""
    values = (np.random.default_rng(seed).random((PATIENTS, FLAGS)) < 0.5) * 1
    values[:, 1], values[0, :2] = values[:, 0], (1, 0)
    table = table_of(values, values[:, 2] - values[:, 0])
    return table, {name: {"type": "flag"} for name in table.filter(like="x")}


def read_twin(products, design):
    """From the sums of products of standardised columns, the odd patient's other flags."""
    raw = products * np.outer(design.scales, design.scales) + PATIENTS * np.outer(design.centres, design.centres)
    return (raw[0] - raw[1])[2:] > 0.5


def test_a_reader_that_gets_a_row_from_the_exact_matrix_gets_none_from_ours(tmp_path):
    right = []
    for seed in range(5):
        table, variables = flags_with_twins(seed)
        everyone = ["split.validation=0", "split.test=0", "sites=3"]
        _, exchanges = recorded(tmp_path, *write_study(tmp_path, table, variables=variables), *everyone)
        matrices = []
        for exchange in exchanges:
            (asked, reply), *_ = exchange.values()
            if asked["kind"] == "CrossProducts":
                question = CrossProducts.model_validate(asked["question"])
                above, (squares, _) = add_up(reply.value()["layout"], [one.lanes for _, one in exchange.values()])
                white = np.zeros((FLAGS, FLAGS))
                white[np.triu_indices(FLAGS, 1)] = 16 * above
                back = np.linalg.pinv(question.whitening)
                matrices.append(back.T @ (white + white.T + np.diag(squares)) @ back)
        design, values = question.design, table.filter(like="x").to_numpy()
        scaled = (values - design.centres) / design.scales
        assert np.array_equal(read_twin(scaled.T @ scaled, design), values[0, 2:])
        assert 1 < len(matrices) <= MOST_MATRICES
        right.append([np.mean(read_twin(one, design) == values[0, 2:]) for one in matrices])
    assert max(map(max, right)) < 0.9, "the share of the patient's 38 flags that are guessed right; chance is half"


def test_no_patient_moves_a_product_by_more_than_one_step_whatever_the_whitening():
    random = np.random.default_rng(0)
    variables = {f"x{place}": {"type": "number"} for place in range(6)}
    study = Study.model_validate(
        {"name": "s", "outcome": {"column": "y", "classes": ["0", "1"]}, "variables": variables}
    )
    design = Design.unscaled(study.columns)
    for size in (1, 1e3, 1e-3):
        question = CrossProducts(design=design, whitening=size * random.normal(size=(6, 6)))
        patients = SimpleNamespace(values=random.normal(size=(100, 6)), outcome=np.zeros(100))
        patients.values[0] *= 1000
        with_, without = (
            cross_products(SimpleNamespace(study=study, patients=patients, rows=lambda _, r=rows: r), question).products
            for rows in (np.arange(100), np.arange(1, 100))
        )
        steps = [to_fixed(one, question.precision(None)["products"]) for one in (with_, without)]
        assert np.abs(steps[0] - steps[1]).max() == 1


@pytest.mark.parametrize("kind", ["near twins", "a rare flag", "seldom measured", "mostly constant"])
def test_a_column_that_rests_on_a_few_patients_gets_no_weight_of_its_own(tmp_path, kind):
    table, variables = flags_with_twins(0)
    few = table.index < 3
    changes = {
        "a rare flag": few * 1,
        "seldom measured": np.where(few, table.index + 1, np.nan),
        "mostly constant": np.where(few, table.index + 5, 1),
    }
    if kind in changes:
        table["x1"], variables["x1"] = changes[kind], {"type": "flag" if "flag" in kind else "number"}
    study = write_study(tmp_path, table, variables=variables)
    results, out = run(tmp_path, *study, "split.validation=0", "split.test=0")
    assert set(variables) - set(SavedModel.read(out / "model").inputs) == {"x1"} and results.notes[0].endswith(": x1.")
