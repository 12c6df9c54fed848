"""Dates as people write them, in seconds since 1970.

A text is read in each order of day, month and year. A named month or a leading year
leaves one reading; 02/01/2024 has two, and the rest of the file must decide. A time with
a zone becomes UTC, and one without is taken as it stands.
"""

import math
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from functools import lru_cache

import numpy as np

from hornbook._runtime.arrays import Vector

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_MONTH_NAMES = (
    "january jan januar janvier janv enero ene",
    "february feb februar février févr febrero",
    "march mar märz mär mrz mars marzo",
    "april apr avril avr abril abr",
    "may mai mayo",
    "june jun juni juin junio",
    "july jul juli juillet juil julio",
    "august aug août agosto ago",
    "september sep sept septembre septiembre",
    "october oct oktober okt octobre octubre",
    "november nov novembre noviembre",
    "december dec dezember dez décembre déc diciembre dic",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_FILLERS = re.compile(r"(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|st|nd|rd|th|of|de")
_CLOCK = r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
_CLOCK_ALONE = re.compile(_CLOCK, re.IGNORECASE)
_TIME = re.compile(
    rf"(?:,? +(?:at )?|T)(?P<clock>{_CLOCK}) ?(?:Z|UTC|GMT)? ?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$",
    re.IGNORECASE,
)
_THREE_NUMBERS = re.compile(r"(\d{1,4}) ?([-/.]) ?(\d\d?) ?\2 ?(\d{1,4})\.?|(\d{4})[-/](\d\d)")
_EAST_ASIAN = str.maketrans("年月", "--", "日")
_EPOCH = datetime(1970, 1, 1)
_NOTHING = (math.nan,) * 3
_LONGEST = 64


def is_date(text: str) -> bool:
    """Return whether a text is a date in some order."""
    return not all(map(math.isnan, _read(text)))


def read_dates(texts: Sequence[str], order: str | None) -> dict[str, Vector]:
    """Read tidy texts in each order, leaving out orders that are far-fetched unless asked for."""
    seconds = np.array([_read(text) for text in texts]).T
    under = dict(zip(ORDERS, seconds, strict=True))
    readable = ~np.isnan(seconds).all(axis=0)
    if order is None and readable.any():
        # Days mistaken for two-digit years scatter the dates over three decades.
        spans = {key: np.ptp(values[readable]) for key, values in under.items()}
        least = min((span for span in spans.values() if span >= 0), default=math.inf)
        too_wide = max(2 * least, 10 * 365 * 86_400)
        under = {key: values for key, values in under.items() if not spans[key] > too_wide}
    return under


def clock_seconds(text: str) -> float:
    """Return a time of day, or a duration, in seconds; or NaN."""
    match = _CLOCK_ALONE.fullmatch(text)
    if match is None:
        return math.nan
    hours, minutes, seconds, half = match.groups("")
    hour = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
    return 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", ".") or 0)


def _read(text: str) -> tuple[float, ...]:
    """Return a text's moment in each of ORDERS, or NaN."""
    if not 6 <= len(text) <= _LONGEST:
        return _NOTHING
    if text[4] == "-" == text[7:8]:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            epoch = _EPOCH.replace(tzinfo=UTC) if moment.tzinfo else _EPOCH
            return ((moment - epoch).total_seconds(),) * 3
    time = 0.0
    if ":" in text and (match := _TIME.search(text)):
        zone = 3600 * int(match["hours"] or 0) + 60 * int(match["minutes"] or 0)
        time = clock_seconds(match["clock"].strip()) + (zone if match["sign"] == "-" else -zone)
        text = text[: match.start()]
    return tuple(day + time for day in _read_day(text))


@lru_cache(maxsize=1 << 14)  # Times differ from row to row, but their days repeat.
def _read_day(text: str) -> tuple[float, ...]:
    text = text.translate(_EAST_ASIAN)
    match = _THREE_NUMBERS.fullmatch(text)
    if match is None:
        return (_read_named_month(text),) * 3
    first, mark, second, third, year, month = match.groups()
    if year:
        return (_midnight(year, month, "1") if year[:2] in ("19", "20") else math.nan,) * 3
    if len(first) == 4:
        return (_midnight(first, second, third),) * 3
    if mark == "." and len(third) < 4 and len(first + second) < 4:
        return _NOTHING  # A version, such as 1.2.10.
    day_first = _midnight(third, second, first)
    # Dates with points are day first, wherever that can be.
    could_swap = mark != "." or math.isnan(day_first)
    month_first = _midnight(third, first, second) if could_swap else math.nan
    year_first = _midnight(first, second, third) if len(third) == 2 else math.nan
    return day_first, month_first, year_first


def _read_named_month(text: str) -> float:
    parts = re.findall(r"\d+|[^\W\d]+|[^\s,./'-]", text.casefold())
    numbers = [part for part in parts if part.isdecimal()]
    words = [part for part in parts if not (part.isdecimal() or _FILLERS.fullmatch(part))]
    if len(words) != 1 or words[0] not in _MONTHS:
        return math.nan
    month = str(_MONTHS[words[0]])
    match numbers:
        case [year] if len(year) == 4:
            return _midnight(year, month, "1")
        case [year, day] if len(year) == 4:
            return _midnight(year, month, day)
        case [day, year]:
            return _midnight(year, month, day)
    return math.nan


def _midnight(year: str, month: str, day: str) -> float:
    if len(year) not in (2, 4) or len(day) > 2:
        return math.nan
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    try:
        return 86_400.0 * (date(century + int(year), int(month), int(day)) - _EPOCH.date()).days
    except ValueError:
        return math.nan
