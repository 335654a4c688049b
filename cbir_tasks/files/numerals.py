"""Read numbers as people write them, and tell them from codes that only look like numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .columns import integers
from .spellings import AmbiguityError, MisfitError, first_of, spelled

# No leading zeros and not too many digits, so that 007 and long serial numbers are no numbers.
_INTEGER = r"-?(?:0|[1-9]\d{0,17})"
_SPACERS = r" '\x{a0}\x{2009}\x{202f}\x{2019}"
_CURRENCIES = "$€£¥₹"


def _notation(point: str, thousands: str) -> str:
    # Groups of two are India's: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}{_SPACERS}]\d{{3}}){{1,4}}"
    grouped += r"|[1-9]\d?(?:,\d\d){1,5},\d{3}" if thousands == "," else ""
    digits = rf"(?:0|[1-9]\d{{0,14}}|{grouped})(?:[{point}]\d+)?|[{point}]\d+"
    return rf"[-+]?(?:(?:{digits})(?:[eE][-+]?\d{{1,3}})?|(?i:inf|infinity))"


_WITH_POINT, _WITH_COMMA = _notation(".", ","), _notation(",", ".")


def plain_numerals(texts: pa.Array) -> pa.Array:
    """Numbers in one notation, written with a decimal point and no other marks."""
    if spelled(texts, _INTEGER).all():
        return texts
    bare = _without_currency(pc.replace_substring(texts, "\N{MINUS SIGN}", "-"))
    point, comma = spelled(bare, _WITH_POINT), spelled(bare, _WITH_COMMA)
    if not (point | comma).all():
        raise MisfitError(f"{first_of(texts, ~(point | comma))} is not a plain number")
    if not (point.all() or comma.all()):
        raise MisfitError(
            f"{first_of(texts, ~comma)} and {first_of(texts, ~point)} "
            "use the point and the comma in different ways"
        )
    if point.all() and comma.all() and (marked := spelled(bare, ".*,.*")).any():
        raise AmbiguityError(
            f"the comma in {first_of(texts, marked)} may mark decimals or thousands. "
            "Write decimals with a point, and thousands with no mark"
        )
    marks = f"[{',' if point.all() else '.'}{_SPACERS}]"
    return pc.replace_substring(pc.replace_substring_regex(bare, marks, ""), ",", ".")


def _without_currency(texts: pa.Array) -> pa.Array:
    """Amounts without their currency's sign, if they all have the same."""
    sign = next((mark for mark in texts[0].as_py() if mark in _CURRENCIES), None)
    if sign is None or not spelled(texts, f"-?[{sign}].*|.*[{sign}]").all():
        return texts
    bare = pc.replace_substring(texts, sign, "", max_replacements=1)
    return pc.utf8_trim_whitespace(bare)


def to_numbers(numerals: pa.Array) -> pa.Array:
    """Plain numerals as int64 if none has decimals, and else as float64."""
    numerals = pc.utf8_ltrim(numerals, "+")
    return numerals.cast(pa.int64() if spelled(numerals, _INTEGER).all() else pa.float64())


def refuse_codes(numerals: pa.Array, among_fractions: bool) -> None:
    """Refuse plain numerals whose spelling says more than their value.

    Programs write an exponent with a sign or a point, so 12e3 is a code. They pad all decimals to
    one length or none, so 1.10 is a price beside 2.25 and a code beside 1.9. In a column that is
    known to hold fractions, it is a code only beside 1.1.
    """
    if (codes := spelled(numerals, r"\d+[eE]\d+|\+\d{7,}")).any():
        raise MisfitError(f"{first_of(numerals, codes)} looks like a code")
    fractions = numerals.filter(spelled(numerals, r"[-+]?\d*\.\d+"))
    if not (padded := spelled(fractions, r".*\.\d+0")).any():
        return
    places = integers(pc.binary_length(fractions)) - integers(pc.find_substring(fractions, "."))
    clash = len(pc.unique(to_numbers(fractions))) < len(pc.unique(fractions))
    if np.ptp(places) and (clash or not among_fractions):
        raise MisfitError(f"{first_of(fractions, padded)} looks like a code")


def shows_decimal_comma(texts: pa.Array) -> bool:
    """Whether these are numbers whose commas can only mark decimals."""
    return bool(spelled(texts, _WITH_COMMA).all() and not spelled(texts, _WITH_POINT).all())


def doubtful_points(texts: pa.Array) -> np.ndarray:
    """Which of these numbers have a point that would mark thousands beside a decimal comma."""
    either = spelled(texts, _WITH_COMMA).all() and spelled(texts, _WITH_POINT).all()
    return np.asarray(spelled(texts, r".*\..*") & either)
