"""Zhou et al. (2024): Tables 2 to 4 and Figures 2 to 8."""

from collections.abc import Mapping, Sequence

from common.parts import Part
from common.settings import NetworkSettings
from common.study.outcome_kinds import Classes
from server.report import curves, measures
from server.report.lines import line_plot
from server.report.measures import NAMES, PART_NAMES
from server.report.outcome_wording import risk_wording
from server.report.overview import MODEL_NAMES, several
from server.report.page import Block, Section
from server.report.patients import table_one
from server.report.tables import Row, Table
from server.results import Performance, Results
from simulation.papers.experiments import Experiments, announce
from simulation.sweep import summary
from simulation.sweep.jobs import fresh, key_of

_SITES, _TEST_SITES = 5, 7
_NETWORKS = ("logistic", "cnn", "mlp")
_GROUPS = {"discrete": "A (discrete)", "continuous": "B (continuous)"}
_STRATEGIES = {"fedprox": "FedProx", "fedbn": "FedBN"}
_NOT_RUN = "Left out: its job failed."


def _metrics(results: Results, main: str, others: Mapping[str, str]) -> dict[str, dict[Part, Performance]]:
    """`others` gives the name to show for each comparison."""
    return {main: results.metrics} | {shown: results.comparisons[label].metrics for label, shown in others.items()}


def _compared(number: int, about: str, results: Results, main: str, others: Mapping[str, str]) -> list[Block | None]:
    """One of the paper's figures: ROC curves on each part, and the tests that its text reports."""
    every, classes = _metrics(results, main, others), results.study.classes
    panels = [
        curves.roc_panel(PART_NAMES[part], curves.by_predictor({k: v[part] for k, v in every.items()}, classes[-1]))
        for part in measures.parts_shown(results)
    ]
    detail = risk_wording(results).top_curve_note
    renamed = {shown: results.comparisons[label] for label, shown in others.items()}
    return [
        line_plot(f"figure-{number}", f"Figure {number}. {about} {detail}", panels),
        measures.delong_table(f"figure-{number}-tests", main, renamed, results.judged_on),
    ]


def _of_kind(results: Results, kind: str) -> dict[str, str]:
    return {label: label for label, one in results.comparisons.items() if one.kind == kind}


def _scores(results: Results) -> list[Block | None]:
    if not (scores := _of_kind(results, "score")):
        return ["Table 4 and Figure 5 are left out: they need a study with two classes that defines clinical scores."]
    every = _metrics(results, "federated", scores)
    rows: list[Row] = [
        [
            f"{PART_NAMES[part]} {NAMES[key]}",
            *(measures.measure(one[part], key, interval=False) for one in every.values()),
        ]
        for part in measures.parts_shown(results)
        for key in Classes.headline
    ]
    note = "A score with no low-risk cut-off has areas only."
    return [
        Table("table-4", "Table 4. The federated model and the clinical scores", ["Measure", *every], rows, note),
        *_compared(5, "The federated model and the clinical scores.", results, "federated", scores),
        measures.matched_table(results),
    ]


def _models(results: Results | None) -> list[Block | None]:
    if results is None:
        return [_NOT_RUN]
    others = {name: name for name in _NETWORKS if name in results.comparisons}
    return _compared(2, "Kinds of model, each trained by the federation.", results, results.model, others)


def _feature_groups(results: Results | None) -> list[Block | None]:
    if results is None:
        return [_NOT_RUN]
    about = "Feature groups. B drops only the flags that are cut from a number, so it equals C where there are none."
    return _compared(3, about, results, "C (both)", _GROUPS)


def _alone(results: Results) -> list[Block | None]:
    about = "The federated model, and each hospital's own, judged on the same patients."
    return [*_compared(6, about, results, "federated", _of_kind(results, "local")), *results.notes]


def _strategies(results: Results | None) -> list[Block | None]:
    if results is None:
        return [_NOT_RUN]
    about = "Three strategies. All train the model with batch normalisation, which FedBN needs."
    return _compared(8, about, results, "FedAvg", _STRATEGIES)


def _comparisons(experiments: Experiments, chosen: Sequence[str], hospitals: int) -> dict[str, list[Block | None]]:
    """The experiments that the paper shows for one run, each as a job of its own, by section."""
    model = next(iter(experiments.settings.candidates.values())).model
    jobs = {
        "models": [f"compare=[{','.join(name for name in _NETWORKS if name != model.name)}]"],
        "main": ["baselines=[local]"],
    }
    if len({feature.kind == "number" for feature in experiments.study.features}) == 2:
        jobs["features"] = [f"compare=[{','.join(_GROUPS)}]"]
    if isinstance(model, NetworkSettings):
        jobs["strategies"] = ["model.batch_norm=true", f"compare=[{','.join(_STRATEGIES)}]"]
    records = experiments.run([[*chosen, *own] for own in jobs.values()])
    found = {name: record.results for name, record in zip(jobs, records, strict=True)}
    main = found["main"]
    return {
        "Models": _models(found["models"]),
        "Feature groups": _feature_groups(found["features"])
        if "features" in found
        else ["Figure 3 is left out: the study does not have both discrete and continuous features."],
        "Clinical scores": _scores(main) if main else [_NOT_RUN],
        "Each hospital alone": (_alone(main) if main else [_NOT_RUN])
        if hospitals > 1
        else ["Figure 6 is left out: only one hospital trains."],
        "Strategies": _strategies(found["strategies"])
        if "strategies" in found
        else [f"Figure 8 is left out: strategies do not apply to {model.name}."],
    }


def reproduce(typed: Sequence[str]) -> None:
    skew = [one for one in typed if key_of(one).startswith("distribution.")]
    rest = [one for one in typed if one not in skew]
    experiments = Experiments(rest, "pte", ["experiment=zhou"], varied=("distribution", "strategy", "features"))
    if experiments.hospitals >= _SITES + _TEST_SITES and not experiments.keys & {"sites", "test_sites"}:
        experiments.defaults += [f"sites={_SITES}", f"test_sites={_TEST_SITES}"]
    settings = [["distribution=real"], ["distribution=iid"], ["distribution=non_iid", *skew]]
    settings = settings if experiments.hospitals else settings[1:]
    with fresh(experiments.out):
        announce(f"Training under {len(settings)} distributions, with {several(len(experiments.seeds), 'seed')}.")
        groups = experiments.over_seeds([[*own, "baselines=[centralised]"] for own in settings])
        results = groups[0].best().results
        roles, seed = list(results.hospitals.values()), results.settings.seed
        announce(f"Comparing models, features, hospitals and strategies at seed {seed}.")
        compared = _comparisons(experiments, [*groups[0].label.split(), f"seed={seed}"], roles.count("train"))
        threshold = "" if results.threshold is None else f" Its threshold is {results.threshold:.3g}."
        opening = [
            f"The model is {MODEL_NAMES[results.model]}, trained by {several(roles.count('train'), 'hospital')}; "
            f"{roles.count('test') or 'no'} others only test. Where the paper shows its best run, this page shows the "
            f"one of {len(groups[0].jobs)} with the best validation AUC under {groups[0].label}: seed {seed}."
            f" That choice makes its validation figures optimistic.{threshold}",
            *([] if experiments.hospitals else ["The real distribution is left out: the data names no hospitals."]),
        ]
        distributions = [
            summary.means_table("table-3", "Table 3. Mean ± SD over the seeds", groups),
            summary.tests_table(groups, ["auc"]),
            summary.mean_roc_plot("figure-4", "Figure 4. ", groups),
        ]
        sections = [
            Section("Patients", [table_one(results, "table-2", "Table 2. The patients")]),
            *(Section(title, compared[title]) for title in ("Models", "Feature groups")),
            Section("Distributions", distributions),
            *(Section(title, compared[title]) for title in ("Clinical scores", "Each hospital alone")),
            Section("Class counts", summary.class_counts("figure-7", "Figure 7. ", groups)),
            Section("Strategies", compared["Strategies"]),
        ]
        experiments.publish("The experiments of Zhou et al. (2024)", results, opening, sections)
