"""Synthetic tables, and short ways to run them through the product."""

import os
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from client.split import split_patients
from common.models.saved import SavedModel
from common.parts import TRAIN
from common.privacy.lanes import arrays_of, numbers_in, summed_lanes
from common.protocol.messages import Payload
from common.protocol.questions.kinds import DECLARED
from common.protocol.questions.session import Envelope
from server.app import coordinate
from server.job import Job
from simulation import runtimes
from simulation.partition import partition
from simulation.simulate import SimulationConfig, granted, load_pooled, simulate

ROOT = Path(__file__).parents[1]


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def synthetic_table(patients=2000, classes=2, seed=0, missing=0.1, levels=None):
    """x0 to x5 are numbers (whole ones below `levels`, if given), and x0, x1, smoker and ward carry the signal."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(patients, 6))
    smoker, ward = random.random(patients) < 0.3, random.integers(3, size=patients)
    signal = 1.2 * numbers[:, 0] - numbers[:, 1] ** 2 / 2 + numbers[:, 1] * 0.7 + smoker + 0.8 * (ward == 2)
    risk = signal + random.logistic(size=patients)
    outcome = np.searchsorted(np.quantile(risk, [0.7] if classes == 2 else [0.5, 0.8]), risk)
    if levels:
        numbers = np.clip(np.floor((numbers + 2) / 4 * levels), 0, levels - 1)
    numbers[random.random(numbers.shape) < missing] = np.nan
    table = pd.DataFrame(numbers, columns=[f"x{index}" for index in range(6)])
    hospital = random.choice(list("ABCD"), patients, p=[0.4, 0.3, 0.2, 0.1])
    return table.assign(smoker=smoker.astype(int), ward=np.array(list("abc"))[ward], hospital=hospital, y=outcome)


def with_follow_up(table, causes=1, seed=0):
    """Adds the days to an event, which `ended` names or 0 for censoring, and a skewed length of `stay`."""
    random, known = np.random.default_rng([seed, 7]), table.fillna(0)
    signal = (0.6 * known["x0"] - 0.4 * known["x2"] + 0.5 * known["smoker"] + 0.4 * (known["ward"] == "c")).to_numpy()
    scales = [400 * np.exp(-signal / 1.3), 900 * np.exp(0.4 * known["x3"].to_numpy())][:causes]
    times = [random.uniform(20, 900, len(table)), *(scale * random.weibull(1.3, len(table)) for scale in scales)]
    stay = random.gamma(4, np.exp(0.5 + signal / 3)).round(1)
    return table.assign(days=np.min(times, axis=0).round(), ended=np.argmin(times, axis=0), stay=stay)


SURVIVAL = {"type": "survival", "time": "days", "event": "ended", "unit": "days", "horizons": [100, 365]}
OUTCOMES = {
    "survival": {"outcome": SURVIVAL},
    "competing": {
        "outcome": SURVIVAL | {"censored": 0, "cause": 1},
        "auxiliary": {"ended": {"type": "category", "levels": [0, 1, 2]}},
    },
    "number": {"outcome": {"type": "number", "column": "stay", "unit": "days", "range": [0, 200]}},
}
"""For `write_study`, with those columns."""


def study_of(folder, kind, table, **changes):
    return write_study(folder, with_follow_up(table, 1 + (kind == "competing")), **OUTCOMES[kind] | changes)


def harrell(time, is_event, scores, entry=-1):
    """From every pair. Who is censored on the day of an event outlived it."""
    first, score = time[is_event, None], scores[is_event, None]
    comparable = ((first < time) | ((first == time) & ~is_event)) & (entry < first)
    return (((score > scores) + (score == scores) / 2) * comparable).sum() / comparable.sum()


def model_and_rows(out, data):
    """A run's saved model, and the patients of the table that `write_study` wrote."""
    saved = SavedModel.read(out / "model")
    return saved, load_pooled(saved.study, Path(data.removeprefix("data=")))


def table_of(values, log_odds, seed=1):
    """The columns as x0, x1 and so on, and an outcome drawn from the log-odds."""
    drawn = np.random.default_rng(seed).logistic(size=len(values))
    return pd.DataFrame(values).add_prefix("x").assign(y=(log_odds + drawn > 0).astype(int))


def unbounded(table):
    """For `write_study`'s `variables`: every x as a number with no range."""
    return {name: {"type": "number"} for name in table if name.startswith("x")}


def risks(out, data):
    """[patients, classes], from the model in a run's folder, for the table that `write_study` wrote."""
    saved, patients = model_and_rows(out, data)
    return saved.model.probabilities(saved.study.kind, patients.values, np.arange(len(patients)))


def write_study(folder, table, **changes):
    """Writes the table and a study for it, and returns the two arguments that name them."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    variables = {name: {"type": "number", "range": [-100, 100]} for name in table if name.startswith("x")}
    known = {"smoker": {"type": "flag"}, "ward": {"type": "category", "levels": ["a", "b", "c"]}}
    known |= {name: {"type": "flag"} for name in ("lung", "breast", "cancer")}
    study = {
        "name": "trial",
        "synthetic": True,
        "outcome": {"column": "y", "classes": sorted(table["y"].unique().tolist())},
        "variables": variables | {name: variable for name, variable in known.items() if name in table},
        **({"site": "hospital"} if "hospital" in table else {}),
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study | changes, sort_keys=False))
    table.to_csv(folder / "patients.csv", index=False)
    return [f"study={folder / 'study.yaml'}", f"data={folder / 'patients.csv'}"]


def configure(folder, *arguments):
    """Quick by default: one process and no SHAP. Later arguments win."""
    out = Path(tempfile.mkdtemp(dir=folder)) / "out"
    return SimulationConfig.of(["runtime=inline", "explain.patients=0", f"out={out}", *arguments])


def run(folder, *arguments, report=False, **options):
    """Returns the results, and the run's folder."""
    config = configure(folder, *arguments)
    return simulate(config, report=report, **options).results, config.out


@contextmanager
def inline_network(folder, *arguments, policy=None, checks=False):
    """The grid and the job of a simulation, for a test that drives them itself."""
    config = configure(folder, *arguments)
    (study, saved), settings = config.study_and_model(), config.settings(test_hospitals=config.test_sites > 0)
    patients = load_pooled(study, config.data, settings.split.column)
    spread = partition(patients, config.distribution, config.sites, config.test_sites, settings.seed)
    with runtimes.inline(spread, config.out, policy or granted(settings), checks=checks) as (grid, roster):
        yield grid, Job(study, settings, roster, config.out, 5, saved, simulated="test", report=False)


def recorded(folder, *arguments, policy=None, **changes):
    """Returns the outcome, and each exchange as the coordinator saw it: {node: (question, reply payload)}."""
    exchanges = []
    with inline_network(folder, *arguments, policy=policy) as (grid, job):
        deliver = grid.send_and_receive

        def record(messages, timeout=None):
            replies = deliver(messages, timeout=timeout)
            pairs = zip(messages, replies, strict=True)
            exchanges.append({m.metadata.dst_node_id: (Payload.inside(m).value(), Payload.inside(r)) for m, r in pairs})
            return replies

        grid.send_and_receive = record
        return coordinate(grid, replace(job, **changes)), exchanges


def one_hot(table):
    return np.column_stack([table.filter(regex="^x|smoker"), pd.get_dummies(table["ward"])]).astype(np.float32)


def terms_of(table):
    numbers = table.filter(regex="^x|smoker")
    terms = pd.concat(
        [numbers.fillna(numbers.mean()), pd.get_dummies(table["ward"], prefix="ward=", prefix_sep="", drop_first=True)],
        axis=1,
    )
    return terms.astype(float).assign(intercept=1.0)


def add_up(layout, shares):
    return arrays_of(numbers_in(layout, summed_lanes(shares)))


def table_for_every_question(patients=900):
    """With a skewed number, and rare flags: one is the sum of the other two."""
    table = synthetic_table(patients).assign(x1=lambda table: np.exp(table["x1"]))
    table = table.assign(person=table.index // 2, lung=(table.index % 30 == 0) * 1, breast=(table.index % 30 == 1) * 1)
    return table.assign(cancer=table["lung"] + table["breast"])


EVERY_TERM = {"formulas": {"main": ". - cancer + rcs(x0, 3) + x2:smoker"}, "id": "person", "stays": "all"}
RESAMPLED = ["model=glm", "model.penalty=ridge", "bootstrap=20", "imputations=2"]
"""With that in the study, and compare=[glm/firth], it asks every question of a regression."""


def runs_of_other_kinds(folder):
    """The arguments of runs that ask the questions that a model of classes does not."""
    for kind, model in (("survival", "cox"), ("number", "glm")):
        yield [*study_of(folder, kind, synthetic_table(500, missing=0)), f"model={model}", "bootstrap=20"]
    yield [*write_study(folder, synthetic_table(500)), "model=none"]


def totals(exchanges):
    """From `recorded`: each pooled question, with its envelope and the sum in which the masks cancel, as it travels."""
    for exchange in exchanges:
        sent, replies = zip(*exchange.values(), strict=True)
        if (layout := replies[0].value().get("layout")) and len(sent[0].get("among", ())) != 1:
            envelope = Envelope.model_validate(sent[0])
            question = DECLARED[envelope.kind].model_validate(envelope.question)
            yield envelope, question, question.answer(*add_up(layout, [reply.lanes for reply in replies]))


def information_in(question, total):
    """The matrix that a total of `NewtonStep` holds."""
    white, back = np.zeros_like(question.whitening), np.linalg.inv(question.whitening)
    white[np.triu_indices(len(white), 1)] = total.above * 2.0**-8
    return back.T @ (white + white.T + np.diag(total.diagonal * 2.0**-20)) @ back


def training_patients(folder, arguments):
    """Of all the hospitals that `sites` chooses, under the default split."""
    config = configure(folder, *arguments)
    patients = load_pooled(config.study_and_model()[0], config.data)
    hospitals = partition(patients, config.distribution, config.sites, config.test_sites, 0).hospitals
    return patients.take(np.isin(patients.sites, list(hospitals)) & (split_patients(patients, 0, 0.1, 0.2) == TRAIN))
