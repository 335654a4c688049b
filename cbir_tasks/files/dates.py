"""Read dates and times as people, cameras and spreadsheets write them.

A column has few distinct days and few distinct times of day, so each is parsed only once.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .columns import encode
from .spellings import AmbiguityError, MisfitError, first_of, spelled

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH = f"(?:{'|'.join(_MONTHS)}|sept|{'|'.join(month[:3] for month in _MONTHS)})"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_CERTAIN_DAYS = (
    r"(?P<year>\d{4})(?P<mark>[-/.:])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    rf"(?P<year>\d{{4}})[-/. ](?P<month>{_MONTH})[-/. ]{_DAY}",
    rf"{_WEEKDAY}{_DAY}[-/. ]*(?:of )?(?P<month>{_MONTH})[-/., ]*(?P<year>\d{{4}})",
    rf"{_WEEKDAY}(?P<month>{_MONTH})[-/. ]+{_DAY}[-/., ]+(?P<year>\d{{4}})",
)
_YEAR_LAST = r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})"
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?P<seconds>:\d\d(?:[.,]\d+)?)?\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<utc>z|utc|gmt)?(?P<offset>[-+]\d\d(?::?\d\d)?)?"
)
_DAY_AND_TIME = r"(?s)^(?P<day>.*?)(?:(?:t|,? +(?:at )?)(?P<time>\d\d?:\d\d.*))?$"
_ISO = (
    (r"\d{4}-\d\d-\d\d", pa.date32()),
    (r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+)?", pa.timestamp("us")),
    (r"\d{4}-\d\d-\d\d[T ].+", pa.timestamp("us", "UTC")),
)
_DATE_LIKE = re.compile(
    r"(?:\d{1,4}[-/.:] ?\d\d?[-/.:] ?\d{1,4}|\d{4}[-/]\d\d?|\d\d?[-/]\d{4}|\d\d?:\d\d)(?:[t, :].*)?"
    rf"|{_WEEKDAY}(?:\d+[a-z]*[-/. ]*(?:of )?)?{_MONTH}[-/., ]*\d.*",
    re.IGNORECASE | re.DOTALL,
)


def looks_like_date(text: str) -> bool:
    """Whether it is meant as a date or a time, even one that is partial or impossible."""
    return bool(_DATE_LIKE.fullmatch(" ".join(text.split())))


def to_dates(texts: pa.Array) -> pa.Array:
    """Dates; or timestamps if any has a time of day, in UTC if they name their zones."""
    for pattern, kind in _ISO:
        if spelled(texts, pattern).all():
            with suppress(pa.ArrowInvalid):
                return texts.cast(kind)
    if not looks_like_date(texts[0].as_py()):
        raise _no_date(texts[0].as_py())
    tidy = pc.replace_substring_regex(pc.utf8_lower(texts), r"[\s\p{Z}]+", " ")
    days, times = map(encode, pc.extract_regex(tidy, _DAY_AND_TIME).flatten())
    clocks = [_time(text) for text in times[1].to_pylist()]
    if (faulty := np.array([clock is None for clock in clocks])[times[0]]).any():
        raise MisfitError(f"{first_of(texts, faulty)} has no time such as 16:32 or 4:32 PM")
    known = list(filter(None, clocks))
    zoned = np.array([clock.tzinfo is not None for clock in known])[times[0]]
    if zoned.any() and not zoned.all():
        raise MisfitError(
            f"{first_of(texts, zoned)} has a time zone and {first_of(texts, ~zoned)} has none"
        )
    midnights = np.array(_days(days[1].to_pylist()), "datetime64[D]")[days[0]]
    if times[1].to_pylist() == [""]:
        return pa.array(midnights)
    moments = midnights + np.array(list(map(_since_midnight, known)), "timedelta64[us]")[times[0]]
    return pa.array(moments, pa.timestamp("us", "UTC" if zoned.any() else None))


def _no_date(text: str) -> MisfitError:
    return MisfitError(f"{text[:60]!r} is not a date with a day, a month and a four-digit year")


def _days(texts: list[str]) -> list[date]:
    """Where the year comes last, the dates with the same separator share one order."""
    days: dict[str, date] = {}
    unsure: dict[str, list[re.Match[str]]] = {}
    for text in texts:
        if found := re.fullmatch(_YEAR_LAST, text):
            unsure.setdefault(found[2], []).append(found)
        elif day := _certain_day(text):
            days[text] = day
        else:
            raise _no_date(text)
    # What is no date at all must show before any doubt about the order.
    for readings in [list(map(_both_orders, group)) for group in unsure.values()]:
        days |= _in_one_order(readings)
    return [days[text] for text in texts]


def _certain_day(text: str) -> date | None:
    for pattern in _CERTAIN_DAYS:
        if found := re.fullmatch(pattern, text):
            named = (n for n, month in enumerate(_MONTHS, 1) if month.startswith(found["month"]))
            return _date(found["year"], next(named, found["month"]), found["day"])
    return None


def _date(year: str, month: str | int, day: str) -> date | None:
    with suppress(ValueError):
        return date(int(year), int(month), int(day))
    return None


def _both_orders(found: re.Match[str]) -> tuple[str, date | None, date | None]:
    """The text, and its readings with the day first and with the month first."""
    first, _, second, year = found.groups()
    day_first, month_first = _date(year, second, first), _date(year, first, second)
    if not (day_first or month_first):
        raise _no_date(found[0])
    return found[0], day_first, month_first


def _in_one_order(readings: list[tuple[str, date | None, date | None]]) -> dict[str, date]:
    day_first = {text: day for text, day, _ in readings if day}
    month_first = {text: day for text, _, day in readings if day}
    remedy = "Write the year first, as in 2024-05-31"
    orders = [order for order in (day_first, month_first) if len(order) == len(readings)]
    if not orders:
        raise AmbiguityError(
            f"{min(day_first.keys() - month_first)!r} has the day first and "
            f"{min(month_first.keys() - day_first)!r} the month. {remedy}"
        )
    if doubtful := [text for text in orders[0] if orders[0][text] != orders[-1][text]]:
        raise AmbiguityError(
            f"{doubtful[0]!r} is ambiguous: it may have the day or the month first. {remedy}"
        )
    return orders[0]


def _time(text: str) -> time | None:
    if not (found := re.fullmatch(_TIME, text or "0:00")):
        return None
    hour = int(found["hour"])
    if found["half"] and hour <= 12:
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    zone = found["offset"] or ("Z" if found["utc"] else "")
    with suppress(ValueError):
        return time.fromisoformat(f"{hour:02}:{found['minute']}{found['seconds'] or ''}{zone}")
    return None


def _since_midnight(clock: time) -> timedelta:
    """For a time with a zone, since midnight in UTC."""
    midnight = datetime(2000, 1, 1, tzinfo=UTC if clock.tzinfo else None)
    return datetime.combine(midnight, clock) - midnight
