"""Conversions to and from our times, which are microseconds since 1970, UTC."""

from datetime import UTC, datetime, timedelta

from .signals import SECOND
from .units import SECONDS, unix_unit

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_microseconds(time: datetime) -> int:
    """A time with no zone is UTC."""
    return (time.replace(tzinfo=time.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)


def to_datetime(time_us: int) -> datetime:
    return EPOCH + timedelta(microseconds=time_us)


def format_time(time_us: int) -> str:
    return f"{to_datetime(time_us):%Y-%m-%d %H:%M:%S} UTC"


def from_unix(time: float, unit: str | None = None) -> int:
    """A Unix time in `unit`: s, ms, us or ns. With no unit, its size decides."""
    return round(time * (SECONDS[unit or unix_unit(time)] * SECOND))
