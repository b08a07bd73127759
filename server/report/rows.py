"""Charts with a named row for each thing: forest plots and bars. They grow downwards, so names never collide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from common.analysis.intervals import Interval
from server.report.canvas import COLOURS, GREY, LINE_HEIGHT, WIDTH, Canvas, Plot, fit, text_width
from server.report.tables import number

_ROW, _ABOVE, _BELOW, _NAMES, _GAP = 0.215, 0.3, 0.5, 2.6, 0.15
_RATIO_LIMITS = (0.01, 100.0)


@dataclass(frozen=True)
class ForestRow:
    value: float
    interval: Interval
    pooled: bool = False


@dataclass(frozen=True)
class ForestPanel:
    title: str
    axis: str
    estimates: Mapping[str, ForestRow]
    reference: float
    ratio: bool = False


@dataclass(frozen=True)
class Bars:
    title: str
    axis: str
    lengths: Mapping[str, Sequence[float]]
    """By row, and then by the series that are stacked in it."""
    notes: Mapping[str, str] = field(default_factory=dict)
    undivided: Mapping[str, float] = field(default_factory=dict)
    """Drawn grey, for rows whose total is known and whose parts are not."""


def _frame(
    names: Sequence[str], titles: Sequence[str], margin: float, legend_rows: int = 0
) -> tuple[Canvas, list[tuple[Axes, float]]]:
    """Panels that share their rows, each with the place where its right margin begins."""
    shown = [fit(name, _NAMES if len(titles) < 3 else _NAMES * 0.75) for name in names]
    left, height = max(map(text_width, shown)) + 0.25, _ROW * len(names)
    width = min((WIDTH - left) / len(titles), 5.4)
    canvas = Canvas(left + width * len(titles), _ABOVE + height + _BELOW + LINE_HEIGHT * legend_rows)
    for row, name in enumerate(shown):
        canvas.text(left - _GAP, _middle(row), name, align="right")
    panels = []
    for place, title in enumerate(titles):
        start, inner = left + place * width, width - margin - 2 * _GAP
        axes = canvas.axes(start, _ABOVE, inner, height, title)
        axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(max(int(inner / 0.7), 2), steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(lambda x, _: f"{x:,.0f}" if 1000 <= x < 1e6 else f"{x:.3g}")
        panels.append((axes, start + inner + 0.08))
    return canvas, panels


def _middle(row: int) -> float:
    return _ABOVE + _ROW * (row + 0.5)


def _ratio_axis(axes: Axes, low: float, high: float) -> None:
    axes.set(xscale="log", xlim=(low / 1.08, high * 1.08))
    for step in (1.1, 1.25, 1.5, 2, 4, 10, 100):
        ticks = [tick for tick in float(step) ** np.arange(-9, 10) if low / 1.08 <= tick <= high * 1.08]
        if len(ticks) <= 4:
            break
    axes.xaxis.set_major_locator(FixedLocator([float(f"{tick:.{2 if tick < 1 else 3}g}") for tick in ticks]))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}")


def _in_figures(estimate: ForestRow, ratio: bool) -> str:
    """Two decimals would show a small ratio as 0.00."""
    small = ratio and estimate.interval[0] < 0.05
    cell = number(estimate.value, estimate.interval, form=".3g" if small else ".2f")
    return f"{cell.text} {cell.aside}"


def _draw_forests(names: Sequence[str], forests: Sequence[ForestPanel]) -> Canvas:
    texts = [{name: _in_figures(one, forest.ratio) for name, one in forest.estimates.items()} for forest in forests]
    margin = max(text_width(text) for some in texts for text in some.values())
    canvas, panels = _frame(names, [forest.title for forest in forests], margin)
    for forest, (axes, right), beside in zip(forests, panels, texts, strict=True):
        rows = {row: forest.estimates[name] for row, name in enumerate(names) if name in forest.estimates}
        table = np.array([(one.value, *one.interval) for one in rows.values()])
        value, low, high = (np.clip(table, *_RATIO_LIMITS) if forest.ratio else table).T
        y, pooled = np.array(list(rows)), np.array([one.pooled for one in rows.values()])
        axes.axvline(forest.reference, color=GREY, linestyle=":", linewidth=0.9)
        axes.hlines(y, low, high, color=[COLOURS[int(one)] for one in pooled], linewidth=1.2)
        # What lies past the end of the axis gets an arrow there, never the mark of an estimate.
        on_axis = value == table[:, 0]
        axes.plot(value[on_axis & ~pooled], y[on_axis & ~pooled], "s", color=COLOURS[0], markersize=4)
        axes.plot(value[on_axis & pooled], y[on_axis & pooled], "D", color=COLOURS[1], markersize=6)
        for end, cut, arrow in ((low, low > table[:, 1], "<"), (high, high < table[:, 2], ">")):
            axes.plot(end[cut], y[cut], arrow, color=GREY, markersize=4)
        axes.spines["left"].set_visible(False)
        axes.set_xlabel(forest.axis)
        if forest.ratio:
            _ratio_axis(axes, min(low.min(), 1 / 1.1), max(high.max(), 1.1))
        for row in rows:
            canvas.text(right, _middle(row), beside[names[row]])
    return canvas


def forest_plot(name: str, caption: str, forests: Sequence[ForestPanel]) -> Plot | None:
    drawn = [forest for forest in forests if forest.estimates]
    pooled = {row: one.pooled for forest in drawn for row, one in forest.estimates.items()}
    return Plot(name, caption, partial(_draw_forests, sorted(pooled, key=pooled.__getitem__), drawn)) if drawn else None


def _draw_bars(charts: Sequence[Bars], series: Sequence[str]) -> Canvas:
    names = list(dict.fromkeys(name for chart in charts for name in chart.lengths))
    series = series if series[1:] else ()  # One needs no legend.
    margin = max((text_width(note) for chart in charts for note in chart.notes.values()), default=0.1)
    canvas, panels = _frame(names, [chart.title for chart in charts], margin, len(series))
    looks = [
        Patch(facecolor=COLOURS[place % len(COLOURS)], edgecolor="white", hatch="///" * (place // len(COLOURS)))
        for place in range(max(len(series), 1))
    ]
    for chart, (axes, right) in zip(charts, panels, strict=True):
        y = [names.index(name) for name in chart.lengths]
        lengths = np.array(list(chart.lengths.values()), float).reshape(len(y), len(looks))
        for look, length, end in zip(looks, lengths.T, lengths.cumsum(axis=1).T, strict=True):
            paint = {"facecolor": look.get_facecolor(), "edgecolor": "white", "hatch": look.get_hatch()}
            axes.barh(y, length, 0.75, end - length, linewidth=0.4, **paint)  # type: ignore[arg-type]
        axes.barh(
            [names.index(name) for name in chart.undivided], list(chart.undivided.values()), 0.75, color="#CCCCCC"
        )
        longest = max([*lengths.sum(axis=1), *chart.undivided.values()])
        axes.set(xlabel=chart.axis, xlim=(0, 1.03 * longest or 1))
        for name, note in chart.notes.items():
            canvas.text(right, _middle(names.index(name)), note)
    left = panels[0][0].get_position().x0 * canvas.width
    canvas.legend(left, _middle(len(names)) + _BELOW - 0.1, looks[: len(series)], [fit(name, 4) for name in series])
    return canvas


def bar_plot(name: str, caption: str, charts: Sequence[Bars], series: Sequence[str] = ()) -> Plot | None:
    drawn = [chart for chart in charts if chart.lengths]
    return Plot(name, caption, partial(_draw_bars, drawn, series)) if drawn else None
