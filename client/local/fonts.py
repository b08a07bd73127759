"""Installed fonts for the letters that matplotlib's own lacks, such as Chinese ones."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from common.command import log


def _lacking(font: FT2Font, letters: frozenset[str]) -> frozenset[str]:
    return frozenset(letter for letter in letters if not font.get_char_index(ord(letter)))


@cache
def _ask_for_a_font() -> None:
    """Once in a process."""
    log.warning("Some letters in the figures show as boxes. Install a font that has them, such as Noto Sans CJK.")


@cache
def _families_with(letters: frozenset[str]) -> tuple[str, ...]:
    """The machine is searched anew, since matplotlib's stored list lacks any font that was installed after it."""
    families = []
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError):  # A damaged font, or one of bitmaps.
            font = FT2Font(path)
            # Last Resort has a box for every letter.
            if (left := _lacking(font, letters)) != letters and "lastresort" not in font.family_name.replace(
                " ", ""
            ).lower():
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                letters = left
        if not letters:
            break
    else:
        _ask_for_a_font()
    return tuple(families)


@contextmanager
def covering_fonts(figure: Figure) -> Iterator[None]:
    """Draw the figure within this. Its texts fall back on fonts that have their letters."""
    texts = figure.findobj(Text)
    letters = frozenset(letter for text in texts for letter in text.get_text() if letter.isprintable())
    if lacking := _lacking(font_manager.get_font(font_manager.findfont(font_manager.FontProperties())), letters):
        for text in texts:
            text.set_fontfamily([*text.get_fontfamily(), *_families_with(lacking)])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield
