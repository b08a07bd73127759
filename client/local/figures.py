"""SHAP figures for a hospital's own use (Nan et al., Figure 4). They show single patients, and are never sent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from client.data.patients import Patients
from client.local.contributions import Contributions
from client.local.fonts import covering_fonts
from common.files import write_atomically
from common.study import Study
from common.values import Array

_FEATURES, _DEPENDENCES, _STEPS, _POINTS = 20, 4, 10, 1000
_UP, _DOWN, _MISSING = "#D55E00", "#0072B2", "#999999"


@contextmanager
def _figure(path: Path, study: Study, title: str, width: float, height: float) -> Iterator[Figure]:
    """Margins are set by hand: automatic layout takes longer than the drawing."""
    with matplotlib.rc_context(
        {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
    ):
        figure = Figure(figsize=(width, height))
        figure.suptitle(title + (" (synthetic patients)" if study.synthetic else ""), y=1 - 0.12 / height)
        figure.subplots_adjust(bottom=0.6 / height, top=1 - 0.45 / height)
        yield figure
        with covering_fonts(figure):
            figure.savefig(image := BytesIO(), format="png", dpi=110, pil_kwargs={"compress_level": 1})
        write_atomically(path, image.getvalue(), or_beside=True)


def _short(text: str) -> str:
    return text if len(text) <= 44 else f"{text[:26]}…{text[-17:]}"


def _swarm(values: Array, random: np.random.Generator) -> Array:
    """Vertical offsets that widen where the values are dense."""
    place = ((values - values.min()) / (np.ptp(values) or 1) * 50).astype(int)
    crowd = np.bincount(place)[place]
    return np.asarray(random.uniform(-0.38, 0.38, len(values)) * np.sqrt(crowd / crowd.max()))


def _beeswarm(figure: Figure, study: Study, values: Array, effects: Array, ranking: Sequence[int], scale: str) -> None:
    axes, random = figure.add_subplot(), np.random.default_rng(0)
    shown = sorted(ranking, key=lambda feature: -np.abs(effects[:, feature]).mean())[:_FEATURES]
    shades = np.full((len(shown), len(values)), np.nan)
    for shade, feature in zip(shades, shown, strict=True):
        known, kind = values[:, feature][~np.isnan(values[:, feature])], study.features[feature].kind
        if len(known) and kind != "category":
            low, high = (0, 1) if kind == "flag" else np.percentile(known, [5, 95])
            shade[:] = (values[:, feature] - low) / ((high - low) or 1)
    x = effects[:, shown].T.ravel()
    y = np.concatenate([row + _swarm(effects[:, feature], random) for row, feature in enumerate(shown)])
    colours = matplotlib.colors.LinearSegmentedColormap.from_list("", [_DOWN, "#9C6FA8", _UP]).with_extremes(
        bad=_MISSING
    )
    dots = axes.scatter(x, y, c=shades.ravel(), cmap=colours, vmin=0, vmax=1, s=7, linewidths=0, plotnonfinite=True)
    axes.set_yticks(range(len(shown)), [_short(study.features[feature].name) for feature in shown])
    axes.set(xlabel=f"SHAP value (change in {scale})", ylim=(len(shown) - 0.4, -0.6))
    axes.axvline(0, color=_MISSING, linewidth=0.6, zorder=0)
    figure.subplots_adjust(left=0.33, right=0.97)
    bar = figure.colorbar(dots, label="Value (grey: missing, or a category)", aspect=35)
    bar.set_ticks([0, 1], labels=["low, no", "high, yes"])


def _dependence(
    figure: Figure, study: Study, values: Array, effects: Array, ranking: Sequence[int], scale: str
) -> None:
    shown, random = ranking[:_DEPENDENCES], np.random.default_rng(0)
    figure.subplots_adjust(left=0.07, right=0.98, wspace=0.12)
    panels = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    panels[0].set_ylabel(f"SHAP value (change in {scale})")
    for axes, index in zip(panels, shown, strict=True):
        feature, x = study.features[index], values[:, index]
        if feature.kind != "number":
            levels = feature.levels or ("no", "yes")
            axes.set_xticks(range(len(levels)), [level[:12] for level in levels], rotation=0 if len(levels) < 6 else 90)
            x = x + random.uniform(-0.15, 0.15, len(x))
        axes.plot(x, effects[:, index], ".", color=_DOWN, markersize=3, alpha=0.6)
        axes.set_xlabel(_short(f"{feature.name} ({feature.unit})" if feature.unit else feature.name))


def draw_waterfall(
    path: Path, study: Study, patients: Patients, explained: Contributions, row: int, margin: int
) -> None:
    effects, name = explained.values[row, :, margin], study.kind.modelled_names[margin]
    order = [feature for feature in np.argsort(-np.abs(effects)) if effects[feature]]
    labels = [_short(study.features[feature].in_words(patients.values[row, feature])) for feature in order[:_STEPS]]
    steps = effects[order[:_STEPS]]
    if rest := order[_STEPS:]:
        labels, steps = [*labels, f"{len(rest)} other features"], np.append(steps, effects[rest].sum())
    start = explained.base[margin]
    ends = start + np.cumsum(steps[::-1])[::-1]
    with _figure(
        path, study, f"Patient {patients.ids[row]}: from the baseline to the prediction for '{name}'", 8.5, 4.6
    ) as figure:
        axes = figure.add_subplot()
        figure.subplots_adjust(left=0.33, right=0.97)
        bars = axes.barh(
            range(len(steps)), steps, left=ends - steps, color=[_UP if step > 0 else _DOWN for step in steps]
        )
        axes.bar_label(bars, [f"{step:+.2f}" for step in steps], padding=3)
        axes.set_yticks(range(len(steps)), labels)
        axes.axvline(start, color=_MISSING, linestyle=":", label=f"baseline {start:.2f}")
        axes.axvline(start + steps.sum(), color="black", linewidth=0.8, label=f"this patient {start + steps.sum():.2f}")
        axes.use_sticky_edges = False
        axes.margins(x=0.15)
        axes.set(xlabel=explained.scale.capitalize(), ylim=(len(steps) + 0.5, -0.6))
        axes.legend(loc="lower center", ncols=2, framealpha=1)


def draw_explanations(
    folder: Path, study: Study, patients: Patients, explained: Contributions, ranking: Sequence[int]
) -> None:
    """Files are numbered by the class's place in the study, since a class's name may not suit a file."""
    every = slice(None, None, -(-len(patients) // _POINTS))
    for margin, place in enumerate(study.kind.modelled):
        shown = (study, patients.values[every], explained.values[every, :, margin], ranking, explained.scale)
        title = f"What moves the prediction for '{study.classes[place]}'"
        with _figure(
            folder / f"beeswarm-{place}.png", study, title, 8.5, 1.8 + 0.27 * len(ranking[:_FEATURES])
        ) as figure:
            _beeswarm(figure, *shown)
        with _figure(folder / f"dependence-{place}.png", study, title, 11, 3.3) as figure:
            _dependence(figure, *shown)
    highest = int(explained.values[:, :, -1].sum(axis=1).argmax())
    draw_waterfall(folder / "waterfall.png", study, patients, explained, highest, study.kind.margins - 1)
