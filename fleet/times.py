"""Times and lengths of time as users type them."""

import re
from datetime import UTC, datetime, timedelta

from ..common.errors import InputError

EPOCH = datetime.fromtimestamp(0, UTC)
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def now() -> datetime:
    return datetime.now(UTC)


def to_time(value: datetime | str) -> datetime:
    """A time with no zone is UTC. No result is older than 1970, so any earlier time stands for that."""
    try:
        time = datetime.fromisoformat(value) if isinstance(value, str) else value
        return max(time if time.tzinfo else time.replace(tzinfo=UTC), EPOCH).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(f"{value!r} is not a time: write 2027-03-01 or 2027-03-01T08:00+01:00") from None


def to_length(text: str) -> timedelta:
    match = re.fullmatch(r"(\d{1,4}) ?([mhdw])", text)
    if not match:
        raise InputError(f"{text!r} is not a length of time: write 30m, 12h, 7d or 2w")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def to_us(time: datetime) -> int:
    return (time - EPOCH) // timedelta(microseconds=1)


def floor(time: datetime, step: timedelta) -> datetime:
    return time - (time - EPOCH) % step
