"""Numbers that are common knowledge, and so no secret of a solution."""

import math
import re

_CONVERSIONS = (
    *(0.3048, 0.0254, 0.9144, 1.609344, 1.852, 1.8288, 1.150779),  # foot, inch, yard, mile, nautical mile, fathom
    *(0.45359237, 28.349523, 31.1034768, 6.35029318, 907.18474),  # pound, ounce, troy ounce, stone, short ton
    *(3.785411784, 4.54609, 29.57353, 473.176, 568.261, 236.588, 946.353),  # gallons, fluid ounce, pints, cup, quart
    *(0.09290304, 4046.856, 0.514444, 0.44704, 6.894757, 101.325, 133.322, 4.184, 745.7),  # areas, speeds, others
)
_SCIENCE = (math.pi, math.tau, math.e, math.sqrt(2), 9.80665, 273.15, 459.67, 6371, 365.25, 365.2425)
_EXACT = {1.8, 3.6, 0.75, 0.125, 33, 36, 72, 127, 168, 180, 212, 360, 366, 400, 1760, 1900, 1970, 2000, 5280, 10080}
_EXACT |= {604_800, 3_600_000, 86_400_000, 60_000, 31_536_000}
_EXACT |= {201, 202, 204, 300, 401, 403, 404, 409, 422, 429, 500, 502, 503, 504}  # HTTP statuses
_EXACT |= {2**power - less for power in range(5, 65) for less in (0, 1) if power >= 8 or not less}
_TOLERANCE = 0.005


def is_well_known(text: str) -> bool:
    """A conversion of units may be inverted, scaled by a power of ten and rounded to three digits or more."""
    if not re.fullmatch(r"\d{1,20}(\.\d{1,20})?(e[-+]\d{1,3})?", text):
        return False
    number = float(text)
    if number in _EXACT or number <= _TOLERANCE or number in (2.2, 1.6, 9.8):
        return True
    digits = text.replace(".", "").strip("0")
    # Too many ordinary amounts are three digits of some conversion, so a whole number needs four.
    if len(digits) < (4 if number.is_integer() else 3):
        return number in (273, 454)
    known = (*_CONVERSIONS, *(1 / factor for factor in _CONVERSIONS), *_SCIENCE)
    return any(f"{one:.{len(digits) - 1}e}".partition("e")[0].replace(".", "") == digits for one in known)
