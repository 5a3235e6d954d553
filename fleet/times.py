"""Times, time zones and lengths of time as users type them."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl

from ..common.errors import InputError
from ..schemas.times import EPOCH

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_CLOCK_TOLERANCE = 5 * MINUTE
_LAST_TIME = datetime(9000, 1, 1, tzinfo=UTC)  # leaves room to add to it


class Span(NamedTuple):
    start: datetime
    end: datetime


ALWAYS = Span(datetime(1, 2, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC))


def now() -> datetime:
    return datetime.now(UTC)


def latest_credible() -> datetime:
    """Anything dated later comes from a wrong clock."""
    return floor(now() + _CLOCK_TOLERANCE, MINUTE)


@cache
def to_zone(name: str) -> ZoneInfo:
    try:
        pl.Series(dtype=pl.Datetime).dt.replace_time_zone(name)  # polars has its own list of zones
        return ZoneInfo(name)
    except (pl.exceptions.PolarsError, ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{name!r} is not a time zone: write one such as Europe/Berlin or UTC") from None


def to_time(value: datetime | str, zone: tzinfo = UTC) -> datetime:
    """A time with no zone of its own is in `zone`. No result is older than 1970."""
    try:
        time = datetime.fromisoformat(value) if isinstance(value, str) else value
        return min(max(time if time.tzinfo else time.replace(tzinfo=zone), EPOCH), _LAST_TIME).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(f"{value!r} is not a time: write 2027-03-01 or 2027-03-01T08:00+01:00") from None


def to_length(text: str) -> timedelta:
    match = re.fullmatch(r"(\d{1,4}) ?([mhdw])", text)
    if not match:
        raise InputError(f"{text!r} is not a length of time: write 30m, 12h, 7d or 2w")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def to_interval(text: str) -> str:
    """A length of time or a number of calendar months or years, as polars writes it."""
    match = re.fullmatch(r"(0*[1-9]\d{0,3}) ?(m|h|d|w|mo|y)", text)
    if not match:
        raise InputError(f"{text!r} is not a step for a trend: write 1m or more, such as 12h, 1d, 1w or 1mo")
    return match[1] + match[2]


def floor(time: datetime, step: timedelta) -> datetime:
    return time - (time - EPOCH) % step


def ceil(time: datetime, step: timedelta) -> datetime:
    return time + (EPOCH - time) % step
