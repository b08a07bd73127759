"""What every figure shares: colours, type, and a layout in inches, since automatic layout is slower than drawing."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from unicodedata import east_asian_width

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

WIDTH = 10.2
TYPE_SIZE = 8.5
LINE_HEIGHT = 0.185
# Okabe and Ito's palette, less its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#8A8A8A"
_FONT = "DejaVu Sans"
_STAMP_HEIGHT = 0.2
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "consilium",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": [_FONT, "Helvetica", "Arial"],
    "font.size": TYPE_SIZE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}


@cache
def _advance(letter: str) -> float:
    """In inches. A letter that the font lacks is drawn by the browser in another, about one em wide."""
    font = get_font(findfont(_FONT))
    if east_asian_width(letter) in "WF" or not font.get_char_index(ord(letter)):
        return 1.2 * TYPE_SIZE / 72
    font.set_size(TYPE_SIZE, 72)
    return font.load_char(ord(letter)).linearHoriAdvance / 65536 / 72


def text_width(text: str) -> float:
    return sum(map(_advance, text))


def fit(text: str, inches: float) -> str:
    """Shortened in the middle, since long names often differ only at the end."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    shown, kept = text, min(len(text), int(inches / _advance("i")))
    while text_width(shown) > inches and kept > 2:
        kept -= 1
        shown = f"{text[: kept - kept // 2]}…{text[-(kept // 2) :]}"
    return shown


class Canvas:
    """Positions are in inches from the top left corner."""

    def __init__(self, width: float, height: float) -> None:
        self.width, self.height = width, height + _STAMP_HEIGHT
        self.figure = Figure(figsize=(self.width, self.height))

    def _at(self, left: float, top: float) -> tuple[float, float]:
        return left / self.width, 1 - top / self.height

    def axes(self, left: float, top: float, width: float, height: float, title: str = "") -> Axes:
        axes = self.figure.add_axes((*self._at(left, top + height), width / self.width, height / self.height))
        # A position for the title spares matplotlib a search for one.
        axes.set_title(fit(title, width / 1.15), loc="left", y=1, fontsize=TYPE_SIZE, fontweight="bold")
        axes.xaxis.set_label_coords(0.5, -0.27 / height)
        axes.yaxis.set_label_coords(-0.47 / width, 0.5)
        return axes

    def text(self, left: float, top: float, text: str, *, align: str = "left", colour: str = "black") -> None:
        self.figure.text(*self._at(left, top), text, ha=align, va="center_baseline", color=colour)

    def legend(self, left: float, top: float, handles: Sequence[Artist], labels: Sequence[str]) -> None:
        if handles:
            corner = self._at(left, top)
            legend = self.figure.legend(
                handles, ["-"] * len(labels), loc="upper left", bbox_to_anchor=corner, borderaxespad=0, borderpad=0
            )
            # Set afterwards, since matplotlib drops a label that starts with an underscore.
            for text, label in zip(legend.get_texts(), labels, strict=True):
                text.set_text(label)


@dataclass(frozen=True)
class Plot:
    name: str
    """Of its file, so never a user's text."""
    caption: str
    draw: Callable[[], Canvas]

    def svg(self, *, synthetic: bool) -> bytes:
        with matplotlib.rc_context(), warnings.catch_warnings():
            matplotlib.style.use(["default", _STYLE])
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            canvas, content = self.draw(), io.BytesIO()
            if synthetic:
                corner = canvas.width - 0.05, canvas.height - _STAMP_HEIGHT / 2
                canvas.text(*corner, "Synthetic patients", align="right", colour=GREY)
            FigureCanvasSVG(canvas.figure).print_svg(content, metadata={"Date": None, "Creator": None})
        return content.getvalue()
