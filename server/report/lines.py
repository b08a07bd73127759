"""Line charts, side by side, each with its legend beneath it where it can cover nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from common.analysis.intervals import Interval
from server.report.canvas import COLOURS, GREY, LINE_HEIGHT, WIDTH, Canvas, Plot, fit, text_width

UNIT = (-0.015, 1.015)
_DASHES = ("-", (0, (5, 1.5)), (0, (1.5, 1.2)), (0, (5, 1.2, 1.2, 1.2)))
_MARKERS = "osD^v"
_COLUMNS, _LEFT, _RIGHT, _ABOVE, _TALL, _BELOW = 3, 0.68, 0.22, 0.3, 2.4, 0.55


@dataclass(frozen=True)
class Line:
    label: str
    """Empty for no entry in the legend."""
    x: ArrayLike
    y: ArrayLike
    style: int | Literal["reference", "crowd"] = 0
    """Numbered styles differ in both colour and dashes."""
    value: str = ""
    """Follows the label, and is never shortened."""
    shape: Literal["line", "steps", "points"] = "line"
    bounds: tuple[ArrayLike, ArrayLike] | None = None
    mark: tuple[float, float] | None = None


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    x_range: Interval | None = UNIT
    y_range: Interval | None = UNIT
    whole_x: bool = False


def _draw_panel(canvas: Canvas, panel: Panel, left: float, top: float, width: float) -> None:
    axes = canvas.axes(left + _LEFT, top + _ABOVE, width - _LEFT - _RIGHT, _TALL, panel.title)
    handles: list[Artist] = []
    labels = []
    for line in panel.lines:
        if isinstance(line.style, int):
            colour, marker = COLOURS[line.style % len(COLOURS)], _MARKERS[line.style % len(_MARKERS)]
            look = {"linestyle": _DASHES[line.style % len(_DASHES)], "linewidth": 1.5, "zorder": 4 - line.style / 99}
        else:
            colour, marker = GREY, "."
            look = {"linestyle": ":" if line.style == "reference" else "-", "linewidth": 0.9, "zorder": 1}
        if line.shape == "points" or np.size(line.x) == 1:
            look |= {"marker": marker, "markersize": 4, "linewidth": 0.9}
        if line.shape == "steps":
            look["drawstyle"] = "steps-pre"
        (drawn,) = axes.plot(line.x, line.y, color=colour)
        drawn.update(look)
        if line.bounds and line.shape == "points":
            axes.vlines(line.x, *line.bounds, color=colour, linewidth=0.9)
        elif line.bounds:
            axes.fill_between(line.x, *line.bounds, color=colour, alpha=0.12, linewidth=0)
        if line.mark:
            axes.plot(*line.mark, marker=marker, color=colour, markeredgecolor="white", markersize=7, zorder=5)
        if line.label:
            handles.append(drawn)
            value = f": {line.value}" if line.value else ""
            labels.append(fit(line.label, width - 0.72 - text_width(value)) + value)
    axes.set(
        xlabel=fit(panel.x_label, width - _LEFT - _RIGHT), ylabel=panel.y_label, xlim=panel.x_range, ylim=panel.y_range
    )
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=panel.whole_x))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:.3g}" if panel.y_range != UNIT else "{x:.1f}")
    canvas.legend(left + 0.25, top + _ABOVE + _TALL + _BELOW, handles, labels)


def _draw(panels: Sequence[Panel]) -> Canvas:
    columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    width = WIDTH / (_COLUMNS if columns == _COLUMNS else 2.4)
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    entries = [max(sum(bool(line.label) for line in panel.lines) for panel in row) for row in rows]
    tops = np.cumsum([0, *(_ABOVE + _TALL + _BELOW + LINE_HEIGHT * count + 0.05 for count in entries)])
    canvas = Canvas(columns * width, tops[-1])
    for row, top in zip(rows, tops, strict=False):
        for place, panel in enumerate(row):
            _draw_panel(canvas, panel, place * width, top, width)
    return canvas


def line_plot(name: str, caption: str, panels: Sequence[Panel]) -> Plot | None:
    """Panels with nothing but reference lines are left out, and so is a figure with no panel."""
    drawn = [panel for panel in panels if any(line.style != "reference" for line in panel.lines)]
    return Plot(name, caption, partial(_draw, drawn)) if drawn else None
