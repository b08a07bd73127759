import numpy as np
import pytest
import torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg
from sklearn.linear_model import LogisticRegression

from client.answers.averaging.training import batches
from common.analysis.fedavg.rounds import resting_hospitals
from common.errors import ConsiliumError
from common.models.networks import Network
from common.models.saved import SavedModel
from common.protocol.messages import addressed
from tests.support import configure, inline_network, one_hot, recorded, run, synthetic_table, write_study

PLAIN = ["averaging=plain", "preprocess=false"]
EVERYONE = [*PLAIN, "split.validation=0", "split.test=0", "model.adapt_to_rarity=false"]


def weights_of(out):
    return SavedModel.read(out / "model").model.weights


def standardised(table):
    values = one_hot(table).astype(float)
    values[:, :6] = table.filter(regex="^x")
    return np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))


@pytest.mark.parametrize("mu", [0, 2])
def test_a_masked_round_equals_stock_flower_on_plain_torch_updates(tmp_path, mu):
    table = synthetic_table(900)
    settings = ["model.rounds=1", "model.epochs=3", "model.batch_size=5000", "strategy=fedprox", f"strategy.mu={mu}"]
    outcome, exchanges = recorded(tmp_path, *write_study(tmp_path, table), *EVERYONE, *settings)
    questions = [next(iter(exchange.values()))[0] for exchange in exchanges]
    start, end = (torch.tensor(q["question"]["weights"]) for q in questions if q["kind"] == "LocalUpdate")
    values, replies = torch.tensor(standardised(table)).float(), []
    for rows in table.groupby("hospital").indices.values():
        slopes, intercept = start[:-1].clone().requires_grad_(), start[-1:].clone().requires_grad_()
        optimiser = torch.optim.SGD([{"params": [slopes], "weight_decay": 0.01}, {"params": [intercept]}], lr=0.1)
        for _ in range(3):
            optimiser.zero_grad()
            target = torch.tensor(table["y"].to_numpy()[rows]).float()
            loss = torch.nn.functional.binary_cross_entropy_with_logits(values[rows] @ slopes + intercept, target)
            (loss + mu / 2 * (torch.cat([slopes, intercept]) - start).square().sum()).backward()
            optimiser.step()
        update = ArrayRecord([torch.cat([slopes, intercept]).detach().numpy()])
        content = RecordDict({"arrays": update, "metrics": MetricRecord({"num-examples": len(rows)})})
        replies.append(Message(content, reply_to=addressed(RecordDict(), 0)))
    (expected,) = FedAvg().aggregate_train(1, replies)[0].to_numpy_ndarrays()
    np.testing.assert_allclose(end, expected, atol=1e-6, rtol=0)
    assert outcome.results.rounds == 1 and (end - start).abs().max() > 0.01


def test_fedavg_converges_to_pooled_ridge_regression_with_one_pooled_scaling(tmp_path):
    table = synthetic_table()
    table["x2"] += table["hospital"].map({"A": 0, "B": 5, "C": -5, "D": 20})
    settings = ["model.steps=1", "model.batch_size=5000", "model.learning_rate=1", "model.rounds=400"]
    _, out = run(tmp_path, *write_study(tmp_path, table), *EVERYONE, *settings)
    reference = LogisticRegression(C=1 / (0.01 * len(table)), tol=1e-10).fit(standardised(table), table["y"])
    model = SavedModel.read(out / "model").model
    np.testing.assert_allclose(model.weights[0], [*reference.intercept_, *reference.coef_[0]], atol=2e-3)
    assert (model.design.centres[2], model.design.scales[2]) == pytest.approx(
        (table["x2"].mean(), table["x2"].std(ddof=0))
    )


def test_fedprox_without_its_term_is_fedavg(tmp_path):
    study = [*write_study(tmp_path, synthetic_table(600)), "model=mlp", "model.rounds=5"]
    plain, zero, pulled = (
        weights_of(run(tmp_path, *study, *more)[1])
        for more in ([], ["strategy=fedprox", "strategy.mu=0"], ["strategy=fedprox"])
    )
    assert np.array_equal(plain, zero) and not np.array_equal(plain, pulled)


def test_a_seed_gives_one_model_inline_as_processes_and_in_any_order_of_replies(tmp_path):
    from server.app import coordinate

    study = [
        *write_study(tmp_path, synthetic_table(600)),
        "model=mlp",
        "model.rounds=6",
        "sites=3",
        "model.batch_size=32",
    ]
    inline = weights_of(run(tmp_path, *study)[1])
    assert np.array_equal(inline, weights_of(run(tmp_path, *study, "runtime=processes")[1]))
    assert not np.array_equal(inline, weights_of(run(tmp_path, *study, "seed=1")[1]))
    with inline_network(tmp_path, *study) as (grid, job):
        deliver = grid.send_and_receive
        grid.send_and_receive = lambda messages, timeout: deliver(messages[::-1])
        coordinate(grid, job)
    assert np.array_equal(inline, weights_of(job.out))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", ["logistic", "mlp", "cnn"])
def test_every_model_learns_despite_absent_and_constant_variables(tmp_path, model, classes):
    table = synthetic_table(1200, classes).assign(x4=2.5, x5=np.nan)
    table.loc[table["hospital"] == "B", "x3"] = np.nan
    results, out = run(tmp_path, *write_study(tmp_path, table), f"model={model}", "model.rounds=40")
    assert results.metrics["test"].auc > 0.68 and np.isfinite(weights_of(out)).all()


def test_batch_norm_buffers_are_averaged_and_a_hospital_of_one_patient_trains(tmp_path):
    table = synthetic_table(66, missing=0).assign(hospital=["A"] * 33 + ["B"] * 32 + ["C"])
    arguments = ["model.batch_norm=true", "model.batch_size=32", "model.epochs=1", "model.rounds=1", *EVERYONE]
    model = SavedModel.read(run(tmp_path, *write_study(tmp_path, table), *arguments)[1] / "model").model
    network = Network(model.settings, 10, 1)
    network.vector[:] = model.weights
    expected = 0.1 * standardised(table)[:65].sum(axis=0) / 66  # momentum 0.1, one batch each, none at C
    np.testing.assert_allclose(network.module[0].running_mean, expected, atol=1e-6)


def test_fedbn_keeps_each_hospitals_own_layers_and_saves_their_weighted_mean(tmp_path):
    table = synthetic_table(800)
    table["x2"] += table["hospital"].map({"A": 0, "B": 3, "C": -3, "D": 0})
    arguments = ["model=mlp", "strategy=fedbn", "model.rounds=8", "sites=3", "test_sites=1", "split.validation=0"]
    results, out = run(tmp_path, *write_study(tmp_path, table), *arguments)
    folders = {name: out / "hospitals" / name / "results" / results.run / "model-own-layers" for name in "ABCD"}
    own = np.array([SavedModel.read(folders[name]).model.weights for name in "ABC"])
    is_norm = Network(results.settings.candidates["mlp"].model, 10, 1).is_norm
    assert np.ptp(own[:, ~is_norm], axis=0).max() == 0 and np.ptp(own[:, is_norm], axis=0).max() > 0.1
    sizes = table["hospital"].value_counts()[list("ABC")]
    np.testing.assert_allclose(weights_of(out), np.average(own, axis=0, weights=sizes), atol=1e-5)
    assert not folders["D"].exists() and results.metrics["test"].auc > 0.6


def test_fedbn_without_batch_norm_is_refused(tmp_path):
    with pytest.raises(ConsiliumError, match="BatchNorm"):
        configure(tmp_path, "strategy=fedbn").settings(test_hospitals=False)


def test_only_the_drawn_fraction_of_hospitals_is_averaged(tmp_path):
    hospitals = tuple("ABCDE")
    drawn = [resting_hospitals(hospitals, 0.4, 0, round_) for round_ in range(20)]
    assert {len(resting) for resting in drawn} == {3} and len(set(map(frozenset, drawn))) > 3
    assert len(resting_hospitals(hospitals, 0.01, 0, 0)) == 4
    table = synthetic_table(600, missing=0)
    (working,) = set("ABCD") - set(resting_hospitals(tuple("ABCD"), 0.25, 0, 0))
    shuffled = table.assign(
        y=table["y"]
        .where(
            table["hospital"] == working,
            table["y"][table["hospital"] != working].sort_values().set_axis(table.index[table["hospital"] != working]),
        )
        .astype(int)
    )
    models = [
        run(tmp_path, *write_study(tmp_path, t), "strategy.fraction=0.25", "model.rounds=1", *EVERYONE)[1]
        for t in (table, shuffled)
    ]
    assert np.array_equal(*map(weights_of, models))


def test_training_stops_when_the_validation_loss_stops_falling(tmp_path):
    arguments = [*PLAIN, "model=mlp", "model.early_stopping=5", "model.learning_rate=0.5", "model.weight_decay=0"]
    results, _ = run(tmp_path, *write_study(tmp_path, synthetic_table(400)), *arguments)
    losses = [loss.validation for loss in results.losses]
    assert results.rounds == 5 + np.argmin(losses[5:]) == len(losses) - 6 < 190


def test_a_diverging_network_is_an_error_that_names_the_learning_rate(tmp_path):
    with pytest.raises(ConsiliumError, match="learning_rate"):
        run(tmp_path, *write_study(tmp_path, synthetic_table(300)), *PLAIN, "model.learning_rate=1e9")


def test_an_epoch_sees_every_patient_once_and_no_batch_of_one(tmp_path):
    settings = configure(tmp_path, "model.epochs=2", "model.batch_size=4").settings(test_hospitals=False)
    drawn = list(batches(9, settings.candidates["logistic"].model, 0))
    assert list(map(len, drawn)) == [4, 5, 4, 5] and np.bincount(np.concatenate(drawn)).tolist() == [2] * 9


def test_the_default_model_is_calibrated_for_a_rare_outcome(tmp_path):
    table = synthetic_table(20_000, missing=0)
    risk = 1 / (1 + np.exp(5.6 - 1.2 * table["x0"] - table["smoker"]))
    table["y"] = (np.random.default_rng(1).random(len(table)) < risk).astype(int)
    train = run(tmp_path, *write_study(tmp_path, table))[0].metrics["train"]
    assert table["y"].mean() < 0.012 and 0.85 < train.calibration_slope < 1.25 and 0.9 < train.observed_expected < 1.1


@pytest.mark.parametrize(
    "settings", [("model=mlp", "averaging=plain", "model.rounds=80"), ("model=xgboost", "model.trees=80")], ids=" ".join
)
def test_a_validation_part_with_almost_no_events_stops_no_model_that_starts_from_nothing(tmp_path, settings):
    table = synthetic_table(500).assign(part="train")
    table.loc[[*table.query("y == 1").index[:2], *table.query("y == 0").index[:40]], "part"] = "validation"
    results, _ = run(tmp_path, *write_study(tmp_path, table), *settings, "split.column=part")
    assert results.rounds == 80 and "not stopped early" in results.notes[0]
