"""From a hospital's unit to the study's."""

import numpy as np

from client.data.table import Floats, plain

# For each quantity, what one of a unit is in the first. Mass against moles depends on the substance, so takes a factor.
_SCALES: tuple[dict[str, float], ...] = (
    {"kg": 1, "g": 1e-3, "lb": 0.45359237, "lbs": 0.45359237},
    {"cm": 1, "m": 100, "mm": 0.1, "in": 2.54},
    {"mmhg": 1, "kpa": 7.500615758},
    {
        "g/l": 1,
        "g/dl": 10,
        "mg/dl": 1e-2,
        "mg/l": 1e-3,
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
    {"/min": 1, "bpm": 1},
    {"hours": 1, "seconds": 1 / 3600, "minutes": 1 / 60, "days": 24, "weeks": 168, "months": 730.5, "years": 8766},
)
_TEMPERATURES = {("f", "c"): (5 / 9, -160 / 9), ("c", "f"): (1.8, 32.0)}
_SYMBOLS = str.maketrans("μ", "u", "° ")


def conversion(have: str, want: str) -> tuple[float, float] | None:
    """The factor and offset from one unit to another, if both are known."""
    have, want = (plain(unit).translate(_SYMBOLS) for unit in (have, want))
    if have == want:
        return 1.0, 0.0
    for scale in _SCALES:
        if have in scale and want in scale:
            return scale[have] / scale[want], 0.0
    return _TEMPERATURES.get((have, want))


def convert(numbers: Floats, factor: float | Floats, offset: float | Floats) -> Floats:
    """Rounded to 12 digits, so that 96.8 °F is 36 °C and not a hair below a cut-off."""
    with np.errstate(all="ignore"):
        exact = numbers * factor + offset
        digits = 11 - np.floor(np.log10(np.fmax(np.abs(exact), np.abs(offset))))
        scale = 10.0 ** np.clip(np.nan_to_num(digits), 0, 22)
        return np.asarray(
            np.where((np.asarray(factor) == 1) & (np.asarray(offset) == 0), numbers, np.round(exact * scale) / scale)
        )
