"""Nan et al. (2022): Table 2 and Figures 3 to 9."""

from collections.abc import Sequence
from pathlib import Path

from common.analysis.fitting import Loss
from common.errors import ConsiliumError
from common.settings import Settings
from server.commands.configuration import validated
from server.report import curves, measures
from server.report.canvas import Plot
from server.report.lines import line_plot
from server.report.model import agreement_table, importance_plot
from server.report.outcome_wording import risk_wording
from server.report.overview import several
from server.report.page import Block, Picture, Section
from server.report.tables import Row, Table, count, number
from server.results import Performance, Results
from simulation.papers import benchmarks
from simulation.papers.experiments import Experiments, announce
from simulation.papers.stock import Tables
from simulation.partition import partition
from simulation.runtimes import hospital_folder
from simulation.simulate import SimulationConfig, simulate
from simulation.sweep import summary
from simulation.sweep.groups import Group, arms_of
from simulation.sweep.jobs import fresh

_UNSELECTED, _MLP = "xgboost, all features", "mlp"
_MOST_PROCESSES, _HOSPITALS_SHOWN = 5, 2


def _with_benchmarks(config: SimulationConfig) -> Settings:
    """The benchmarks select no features, so that their cost is their own and they match the stock models."""
    settings = config.settings(test_hospitals=config.test_sites > 0)
    main, mlp = settings.candidates.values()
    unselected = {
        label: one.model_copy(update={"top_k": None}) for label, one in {_UNSELECTED: main, _MLP: mlp}.items()
    }
    return settings.model_copy(update={"candidates": {main.model.name: main, **unselected}})


def _curves(figure: int, model: str, performance: Performance, losses: Sequence[Loss]) -> Plot | None:
    series = {f"outcome {name}": one for name, one in curves.by_class(performance).items()}
    panels = [
        curves.roc_panel("(a) ROC curve", series),
        curves.precision_recall_panel("(b) Precision and recall", series),
        curves.loss_panel("(c) Loss", losses),
    ]
    return line_plot(
        f"figure-{figure}", f"Figure {figure}. {model}, each class against the rest, on test patients.", panels
    )


def _beeswarms(results: Results, run: Path) -> list[Block]:
    """Hospitals draw these for themselves. Only a simulation can gather them."""
    pictures: list[Block] = []
    for place, outcome in enumerate(results.study.classes):
        for number_, name in enumerate(list(results.hospitals)[:_HOSPITALS_SHOWN], start=1):
            path = hospital_folder(run, name) / "results" / results.run / f"beeswarm-{place}.png"
            if path.is_file():
                caption = f"Figure 4. Outcome “{outcome}”, as drawn by the hospital “{name}”. Each dot is a patient."
                pictures.append(Picture(f"figure-4-class-{place}-hospital-{number_}", caption, path.read_bytes()))
    return pictures


def _explanations(results: Results, run: Path) -> list[Block | None]:
    if not (found := results.explanation):
        return ["Figure 4 is left out: explain.patients=0 turned explanations off."]
    return [*_beeswarms(results, run), importance_plot("importance", found), agreement_table(found)]


def _spread(groups: Sequence[Group]) -> list[Block | None]:
    rows: list[Row] = []
    for arm in arms_of(groups):
        known = [value for value in arm.values("test", "auc") if value is not None]
        ends = (number(end(known) if known else None) for end in (min, max))
        rows.append([arm.label, count(len(known)), summary.spread_cell(arm, "test", "auc"), *ends])
    header = ["Model", "Seeds", "Mean ± SD", "Lowest", "Highest"]
    note = "Each seed draws another split, and selects the features again."
    return [
        "The paper's Figure 5 repeats Figures 3 and 4 on the open stroke data, with an AUC of 0.708 from one split; "
        "study=cves gives its counterpart. One split says little where test patients are few, so here is the spread.",
        Table("seeds", "Test AUC over the seeds", header, rows, note),
        summary.mean_roc_plot("figure-5", "Figure 5. ", groups),
    ]


def reproduce(typed: Sequence[str]) -> None:
    experiments = Experiments(typed, "covid", ["experiment=experts", "threshold=0.5"], varied=("model", "strategy"))
    if not experiments.hospitals and "distribution" not in experiments.keys:
        experiments.defaults += [
            "distribution=iid",
            *([] if "sites" in experiments.keys else ["distribution.shares=[65,35]"]),
        ]
    run = experiments.out / "run"
    config = validated(SimulationConfig, experiments.values(run, ["compare=[mlp]"]))
    if config.model["name"] != "xgboost":
        raise ConsiliumError("The paper's model is xgboost. Leave out `experiment`.")
    settings, patients = _with_benchmarks(config), experiments.patients
    spread = partition(patients, config.distribution, config.sites, config.test_sites, settings.seed)
    tables = Tables.of(experiments.study, spread, settings)
    runtime = config.runtime or ("processes" if config.rtt_ms or len(spread.roles) <= _MOST_PROCESSES else "inline")
    with fresh(experiments.out):
        # What is timed runs first, and alone.
        announce("Training the federated trees and the federated MLP.")
        results = simulate(config.model_copy(update={"runtime": runtime}), patients=patients, settings=settings).results
        announce("Training the stock models, centralised and at each hospital alone.")
        stock = benchmarks.stock_entries(tables, results)
        announce(f"Repeating the federated trees with {several(len(experiments.seeds), 'seed')}.")
        groups = experiments.over_seeds([[]])

        judged, classes, mlp = results.metrics["test"], results.study.classes, results.comparisons[_MLP]
        entries = {"EXPERTS": benchmarks.federated(judged, results.timing.train_s, results.traffic)}
        for label, shown in ((_UNSELECTED, "XGBoost, federated"), (_MLP, "MLP, federated")):
            other = results.comparisons[label]
            assert other.train_s is not None and other.traffic is not None
            entries[shown] = benchmarks.federated(other.metrics["test"], other.train_s, other.traffic)
        entries |= stock
        sizes = " / ".join(f"{results.metrics[part].n:,}" for part in results.metrics)
        opening = [
            f"EXPERTS is federated boosted trees on the {len(results.selected or results.patients.variables)} features "
            f"with the largest SHAP values, of {len(results.patients.variables)}. Here "
            f"{several(len(spread.roles), 'hospital')} (distribution: {spread.description}) hold {sizes} training / "
            f"validation / test patients, at seed {settings.seed}. The folder run holds that run's full report."
        ]
        table = risk_wording(results).class_table("table-2", "Table 2. EXPERTS on test patients", judged)
        how = (
            "a process for each hospital, over gRPC" if runtime == "processes" else "hospitals in turn, in one process"
        )
        sections = [
            Section(
                "EXPERTS",
                [
                    table,
                    measures.confusion_table(judged, classes, "test patients"),
                    _curves(3, "EXPERTS", judged, results.losses),
                ],
            ),
            Section("Explanations", _explanations(results, run)),
            Section("Other splits", _spread(groups)),
            Section("Federated MLP", [_curves(6, "The federated MLP", mlp.metrics["test"], mlp.losses)]),
            Section("Benchmarks", [benchmarks.benchmark_table(entries), *benchmarks.curve_figures(stock)]),
            Section("Cost", benchmarks.cost_figure(entries, tables, how)),
        ]
        experiments.publish("The experiments of Nan et al. (2022)", results, opening, sections)
