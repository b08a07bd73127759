"""From a hospital's unit to the study's."""

import re
from functools import lru_cache

import numpy as np

from client.data.table import plain
from common.values import FloatArray

# For each quantity, what one of a unit is in the first. Mass against moles depends on the substance, so takes a factor.
_SCALES: tuple[dict[str, float], ...] = (
    {"kg": 1, "g": 1e-3, "lb": 0.45359237},
    {"cm": 1, "m": 100, "mm": 0.1, "in": 2.54},
    {"mmhg": 1, "kpa": 7.500615758},
    {
        "g/l": 1,
        "g/dl": 10,
        "mg/dl": 1e-2,
        "mg/l": 1e-3,
        "mg/ml": 1,
        "ug/dl": 1e-5,
        "ng/dl": 1e-8,
        "ug/ml": 1e-3,
        "ug/l": 1e-6,
        "ng/ml": 1e-6,
        "ng/l": 1e-9,
        "pg/ml": 1e-9,
    },
    {"mmol/l": 1, "umol/l": 1e-3, "nmol/l": 1e-6},
    {"/ul": 1, "10^3/ul": 1e3, "10^9/l": 1e3, "10^6/ul": 1e6, "10^12/l": 1e6},
    {"%": 1, "fraction": 100, "l/l": 100},
    {"ml": 1, "l": 1e3},
    {"/min": 1},
    {"hours": 1, "seconds": 1 / 3600, "minutes": 1 / 60, "days": 24, "weeks": 168, "months": 730.5, "years": 8766},
)
_TEMPERATURES = {("f", "c"): (5 / 9, -160 / 9), ("c", "f"): (1.8, 32.0)}
_SPELLINGS = {
    "lb": "lbs [lb_av]",
    "mmhg": "mm[hg]",
    "c": "cel degc",
    "f": "[degf] degf",
    "%": "percent",
    "/ul": "/mm3 cells/ul cells/mm3 {cells}/ul",
    "10^3/ul": "k/ul k/mm3 thou/ul 10^3/mm3 /nl",
    "10^6/ul": "m/ul mill/ul 10^6/mm3 /pl",
    "/min": "bpm 1/min beats/min breaths/min beats/minute breaths/minute {beats}/min {beat}/min {breaths}/min",
    "in": "[in_i]",
    "seconds": "s sec second",
    "minutes": "min mins minute",
    "hours": "h hr hrs hour",
    "days": "d day",
    "weeks": "wk week",
    "months": "mo month",
    "years": "y yr yrs year a",
}
_USUAL = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_SYMBOLS = str.maketrans("μ", "u", "° ")


@lru_cache(maxsize=1024)
def usual_spelling(unit: str) -> str:
    """`x10E9/L`, `10*9/L` and `10⁹/L` are all `10^9/l`."""
    text = plain(unit).translate(_SYMBOLS).replace("mcg", "ug").replace("mcl", "ul")
    text = re.sub(r"^[x\u00d7*]?10(?:\*\*|[*e^])?(3|6|9|12)/", r"10^\1/", text)
    return _USUAL.get(text, text)


@lru_cache(maxsize=1024)
def is_unit(text: str) -> bool:
    return usual_spelling(text) in ("c", "f") or any(usual_spelling(text) in scale for scale in _SCALES)


def conversion(have: str, want: str) -> tuple[float, float] | None:
    """The factor and offset from one unit to another, if both are known."""
    have, want = usual_spelling(have), usual_spelling(want)
    if have == want:
        return 1.0, 0.0
    for scale in _SCALES:
        if have in scale and want in scale:
            return scale[have] / scale[want], 0.0
    return _TEMPERATURES.get((have, want))


def convert(numbers: FloatArray, factor: float | FloatArray, offset: float | FloatArray) -> FloatArray:
    """Rounded to 12 digits, so that 96.8 °F is 36 °C and not a hair below a cut-off."""
    with np.errstate(all="ignore"):
        exact = numbers * factor + offset
        digits = 11 - np.floor(np.log10(np.fmax(np.abs(exact), np.abs(offset))))
        scale = 10.0 ** np.clip(np.nan_to_num(digits), 0, 22)
        return np.asarray(
            np.where((np.asarray(factor) == 1) & (np.asarray(offset) == 0), numbers, np.round(exact * scale) / scale)
        )
