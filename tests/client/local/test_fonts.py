"""Chinese names in a hospital's figures, on a machine with a font for them and on one without."""

import subprocess
import sys

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

from tests.support import ROOT, run, synthetic_table, write_study

NAME = "年龄"
WITH_FONTS = """
import sys
from matplotlib import font_manager
font_manager.findSystemFonts = lambda: {}
from client.__main__ import main
main()
"""


def write_font(path, height):
    """Its only letters are those of NAME, as triangles."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((450, height))
    pen.lineTo((900, 0))
    pen.closePath()
    glyphs, font = {".notdef": TTGlyphPen(None).glyph(), "triangle": pen.glyph()}, FontBuilder(1000)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap(dict.fromkeys(map(ord, NAME), "triangle"))
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Triangles", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    return str(path)


@pytest.fixture
def waterfall(tmp_path):
    patients = synthetic_table(300)[["x0", "y"]].rename(columns={"x0": NAME}).fillna(1).reset_index(names="id")
    study = write_study(tmp_path, patients, id="id", variables={NAME: {"type": "number"}})
    model, data = run(tmp_path, *study, "model=glm")[1] / "model", study[1].removeprefix("data=")

    def draw(*fonts):
        options = ["--model", model, "--data", data, "--out", tmp_path / "p.csv", "--waterfall", "7", "--overwrite"]
        command = [sys.executable, "-c", WITH_FONTS.format(list(fonts)), "predict", *options]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
        return done.stderr, (tmp_path / "p.waterfall.png").read_bytes()

    return draw


def test_an_installed_font_draws_the_name_and_without_one_a_line_asks_for_it(waterfall, tmp_path):
    (tmp_path / "damaged.ttf").write_text("no font")
    asked, boxes = waterfall(str(tmp_path / "damaged.ttf"))
    said, tall = waterfall(write_font(tmp_path / "tall.ttf", 800))
    assert asked.count("Install a font") == 1 and "font" not in said
    assert len({boxes, tall, waterfall(write_font(tmp_path / "flat.ttf", 200))[1]}) == 3
