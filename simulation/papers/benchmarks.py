"""The federated models beside the stock ones (Nan et al., Figures 7 to 9)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from server.report import curves
from server.report.lines import Panel, line_plot
from server.report.measures import NAMES
from server.report.page import Block
from server.report.rows import Bars, bar_plot
from server.report.tables import Cell, Row, Table, count, mean_and_sd, number, size
from server.results import Performance, Results, Traffic
from simulation.papers.stock import MODELS, Benchmark, Tables, benchmark

_MEASURES = ("auc", "auprc", "accuracy", "f1")


@dataclass(frozen=True)
class Entry:
    """One way to train: a single model, or one for each hospital."""

    runs: Sequence[Benchmark]
    sent: int
    exchanges: int | None = None

    @property
    def seconds(self) -> float:
        """Hospitals that train alone do so at the same time."""
        return max(run.train_s for run in self.runs)

    def cell(self, key: str) -> Cell:
        values = [getattr(run.performance, key) for run in self.runs]
        return mean_and_sd(fmean(values), stdev(values)) if len(values) > 1 else number(values[0])


def federated(performance: Performance, train_s: float, traffic: Traffic) -> Entry:
    return Entry([Benchmark(performance, train_s)], traffic.bytes_up + traffic.bytes_down, traffic.round_trips)


def stock_entries(tables: Tables, results: Results) -> dict[str, Entry]:
    how = (tables.test, results.study.classes, results.settings, results.threshold)
    entries = {}
    for model in MODELS:
        for way, data, sent in (
            ("centralised", [tables.pooled], len(tables.raw)),
            ("alone", list(tables.hospitals.values()), 0),
        ):
            if runs := [run for one in data if (run := benchmark(model, one, *how))]:
                entries[f"{model}, {way}"] = Entry(runs, sent)
    return entries


def _panels(title: str, entry: Entry) -> tuple[Panel, Panel]:
    """ROC, and precision and recall. Several hospitals' curves are averaged."""
    roc, precision = [], []
    for style, name in enumerate(entry.runs[0].performance.by_class):
        own = [run.performance.by_class[name] for run in entry.runs]
        drawn = [one.curve for one in own if one.curve]
        auc, auprc = (fmean(getattr(one, key) for one in own) for key in ("auc", "auprc"))
        roc.append(curves.mean_roc(f"outcome {name}", [[curve] for curve in drawn], style, f"AUC {auc:.3f}"))
        precision.append(curves.mean_precision_recall(f"outcome {name}", drawn, style, f"AUPRC {auprc:.3f}"))
    return Panel(title, *curves.ROC_AXES, [curves.DIAGONAL, *roc]), Panel(
        title, *curves.PRECISION_RECALL_AXES, precision
    )


def curve_figures(stock: Mapping[str, Entry]) -> list[Block | None]:
    in_rows = sorted(stock, key=lambda name: name.endswith("alone"))
    roc, precision = zip(*(_panels(name, stock[name]) for name in in_rows), strict=True)
    alone = "“Alone” is the mean over the hospitals' own models, shaded one SD either way, on the same test patients."
    return [
        line_plot("figure-7", f"Figure 7. ROC curves of the stock models. {alone}", roc),
        line_plot("figure-8", f"Figure 8. Precision and recall of the stock models. {alone}", precision),
    ]


def benchmark_table(entries: Mapping[str, Entry]) -> Table:
    rows: list[Row] = [
        [
            name,
            *map(entry.cell, _MEASURES),
            count(len(entry.runs)),
            number(entry.seconds, form=".2f"),
            size(entry.sent),
            "" if entry.exchanges is None else count(entry.exchanges),
        ]
        for name, entry in entries.items()
    ]
    header = ["Model", *(NAMES[key] for key in _MEASURES), "Models", "Seconds", "Bytes sent", "Exchanges"]
    note = (
        "Only the first row selects features, and its cost includes the trees and SHAP values that rank them. "
        "Stock XGBoost has the federated trees' settings; scikit-learn's MLP and "
        "random forest have their defaults and mean imputation. “Alone” gives the mean ± SD over the hospitals that "
        "have two classes to train on, and the slowest one's time."
    )
    return Table("benchmarks", "Every model, on the same test patients", header, rows, note)


def cost_figure(entries: Mapping[str, Entry], tables: Tables, runtime: str) -> list[Block | None]:
    raw, first = len(tables.raw), next(iter(entries))
    seconds = {name: entry.seconds for name, entry in entries.items()}
    sent = {name: entry.sent for name, entry in entries.items()}
    sent |= {"the raw data, as CSV": raw, "the raw data, compressed": tables.compressed_size}
    charts = [
        Bars("Time", "Seconds", {k: [v] for k, v in seconds.items()}, {k: f"{v:.2f} s" for k, v in seconds.items()}),
        Bars(
            "Traffic", "Megabytes", {k: [v / 1e6] for k, v in sent.items()}, {k: size(v).text for k, v in sent.items()}
        ),
    ]
    caption = (
        f"Figure 9. The cost of training, on one machine ({runtime}). Federated traffic counts both directions. "
        "The raw data is the study's table of training and validation patients, which centralised training sends "
        "once; its time leaves that out."
    )
    ratio = sent[first] / raw
    verdict = "costs more traffic than pooling" if ratio > 1 else "saves traffic"
    times = f"{ratio:,.0f}" if ratio > 10 else f"{ratio:.2f}"
    finding = f"Here federation {verdict}: {first} sent {times} times the bytes of the raw data ({size(raw).text})."
    return [bar_plot("figure-9", caption, charts), finding]
