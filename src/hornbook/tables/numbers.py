"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 40%, (3), 7 kg and 18:30.

A text is read under both decimal marks. Most texts have one reading, or two that agree;
1.234 has two that differ, and the rest of the file must decide.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Vector
from hornbook.tables.dates import clock_seconds

CLOCK = "h:mm"

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪฿₫₴₦₱]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|Rs\.?|kr\.?"
_NUMBER = re.compile(
    rf"""'?(?P<open>\()? (?P<sign>[-+])? \ ? (?P<before>{_CURRENCY})? \ * (?P<inner>[-+(])?
    (?P<digits>[.,]?[0-9](?:[0-9.,]|[ '’][0-9])*) (?P<exponent>[eE][-+]?[0-9]+)?
    \ ? (?P<after>(?:[%‰°$€£¥₹₩₽₺₪]|[^\W\d_])(?:[/.°$]|[^\W\d_]){{0,7}}(?:(?<=m)[23])?)?
    (?P<minus>-)? (?P<close>\))?""",
    re.VERBOSE,
)
_DIGITS_UNDER = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})([{mark}]\d*)?"
    ).fullmatch
    for mark, other in (".,", ",.")
}
_TO_PLAIN = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_DASHES = str.maketrans("−–", "--")
# In cells that float() accepts, joined by NUL: a point that cannot be a thousands mark.
_TRUE_POINT = re.compile(r"\.(?:(?!\d{3} *(?:\0|$))|(?<!\d\.)|(?<=\d{4}\.)|(?<=(?<!\d)0\.))")
_MULTIPLIERS = {"%", "‰", "k", "m", "mn", "b", "bn", CLOCK}
_LONGEST = 64


class Readings(NamedTuple):
    """The values of some texts under each convention, with NaN where it gives none."""

    under: dict[str, Vector]
    unit: str = ""


def plain_numbers(packed: str, blanks: Mapping[str, str]) -> Readings | None:
    """Read NUL-separated cells at speed, if all are bare numbers whose decimal mark is plain.

    `blanks` maps each spelling of a missing cell to "nan".
    """
    marks = [mark for mark in ".," if mark in packed]
    if len(marks) == 2 or "_" in packed:
        return None
    if marks == [","]:
        packed = packed.replace(",", ".")
    cells = packed.split("\0")
    # Most columns have no gaps, and need not look each cell up.
    for texts in (cells, map(blanks.get, cells, cells)):
        with suppress(ValueError):
            values = np.fromiter(map(float, texts), np.float64, len(cells))
            break
    else:
        return None
    if np.isinf(values).any() or (marks and not _TRUE_POINT.search(packed)):
        return None
    # Only the missing cells had a point in them.
    if marks and not re.search(r"\d\.|\.\d", packed):
        marks = []
    return Readings(dict.fromkeys(marks or ".,", values))


def is_number(text: str) -> bool:
    """Return whether a text is a number under either decimal mark."""
    return not math.isnan(value_of(text))


def value_of(text: str, mark: str = ".") -> float:
    """Return a text's number, or NaN. The decimal `mark` settles a text that has two readings."""
    with_point, with_comma, _ = _read(text.strip())
    first, second = (with_comma, with_point) if mark == "," else (with_point, with_comma)
    return second if math.isnan(first) else first


def read_numbers(texts: Sequence[str], counts: Array, unit: str | None) -> Readings:
    """Read tidy texts. Only those in one unit are numbers.

    `unit` is the one that a model was trained with, which may be "", or None in training.
    """
    with_point, with_comma, units = zip(*map(_read, texts), strict=True)
    values = np.array([with_point, with_comma])
    readable = np.flatnonzero(~np.isnan(values).all(axis=0))
    tally = Counter[str]()
    for position in readable.tolist():
        tally[units[position]] += counts[position]
    if not unit:
        unit = _commonest_unit(tally, may_scale=unit is None)
    allowed = {unit.casefold()} if changes_scale(unit) else {unit.casefold(), ""}
    foreign = np.array([found.casefold() not in allowed for found in units])
    values[:, foreign & (values[0] != 0)] = np.nan
    return Readings({".": values[0], ",": values[1]}, unit)


def _commonest_unit(tally: Counter[str], may_scale: bool) -> str:
    ranked = [unit for unit, _ in tally.most_common()]
    if may_scale and ranked and changes_scale(ranked[0]):
        return ranked[0]
    # Bare numbers beside "5 kg" are in kilograms, but a word after a few of them is a slip.
    unit = next((unit for unit in ranked if unit and not changes_scale(unit)), "")
    return "" if is_word(unit) and 10 * tally[unit] < tally[""] else unit


def is_word(unit: str) -> bool:
    """Return whether a unit is letters, which may as well be part of a label such as 4G."""
    return unit.isalpha() and not re.fullmatch(_CURRENCY, unit)


def changes_scale(unit: str) -> bool:
    """Return whether a number means something else without its unit, as with 5% or 5k."""
    return unit.casefold() in _MULTIPLIERS


def _read(text: str) -> tuple[float, float, str]:
    """Return a text's value with a decimal point and with a decimal comma, and its unit."""
    if len(text) > _LONGEST:
        return math.nan, math.nan, ""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_DASHES)
    match = _NUMBER.fullmatch(text)
    if match is None:
        hours = clock_seconds(text) / 3600 if ":" in text else math.nan
        return hours, hours, CLOCK
    opening, sign, before, inner, digits, exponent, after, minus, closing = match.groups("")
    signs = opening + sign + inner + minus
    if len(signs) > 1 or (signs == "(") != bool(closing):
        return math.nan, math.nan, ""
    prefix = "-" if signs in ("-", "(") else ""
    with_point, with_comma = (
        float(prefix + digits.translate(_TO_PLAIN[mark]) + exponent)
        if _DIGITS_UNDER[mark](digits) and (mark == "." or digits.count(",") < 2)
        else math.nan
        for mark in ".,"
    )
    if math.isinf(with_point) or math.isinf(with_comma):
        return math.nan, math.nan, ""
    return with_point, with_comma, before + after
