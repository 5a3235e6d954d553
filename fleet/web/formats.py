"""Values as people read them."""

import re
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from ..times import now

NOTHING = "–"
ZONE: ContextVar[ZoneInfo] = ContextVar("zone")  # of the page that is being written
_TIME_IN_TEXT = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) UTC")  # as `format_time` writes it


def when(time: datetime | None, seconds: bool = False) -> str:
    if time is None:
        return NOTHING
    time = time.astimezone(ZONE.get())
    return f"{time.day} {time:%b %Y %H:%M}{f':{time:%S}' if seconds else ''}"


def in_zone(message: str) -> str:
    """A worker's message, with its times in the page's time zone like all others."""

    def converted(match: re.Match[str]) -> str:
        try:
            return when(datetime.fromisoformat(match[1]).replace(tzinfo=UTC), seconds=True)
        except (ValueError, OverflowError):  # a message may quote a refused payload
            return match[0]

    return _TIME_IN_TEXT.sub(converted, message)


def local(time: datetime | None, precision: str = "seconds") -> str:
    """The value of a form's field for a date and time."""
    return time.astimezone(ZONE.get()).replace(tzinfo=None).isoformat("T", precision) if time else ""


def words(name: str) -> str:
    return name.replace("_", " ")


def hours(count: float | None) -> str:
    if count is None:
        return NOTHING
    if count >= 1 or count == 0:
        return f"{count:,.0f} h" if count >= 10 or count == 0 else f"{count:.1f} h"
    return f"{count * 60:.0f} min" if count * 60 >= 2 else f"{count * 3600:.3g} s"


def ago(time: datetime) -> str:
    """Empty for the last two minutes, which count as live."""
    past = (now() - time).total_seconds() / 3600
    if past >= 48:
        return f"{past / 24:,.0f} days ago"
    return f"{hours(past)} ago" if past * 60 >= 2 else ""


def percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    return f"{min(share, 0.999):.1%}" if 0.99 < share < 0.99999 else f"{share:.0%}"


def number(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def size(count: float) -> str:
    power = min(len(str(int(count))) - 1, 12) // 3
    return f"{number(count / 1000**power)} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shift(row: dict[str, Any]) -> str:
    difference = row["value"] - row["baseline"]
    if row["unit"] in ("dB", "%", "°", "°C") or row["baseline"] <= 0:
        return f"{difference:+z.0f} points" if row["unit"] == "%" else f"{difference:+z.1f} {row['unit']}"
    ratio = row["value"] / row["baseline"]
    return f"×{ratio:.1f}" if ratio >= 2 else f"{ratio - 1:+z.0%}"


def step(row: dict[str, Any]) -> str:
    """A change, in words."""
    name = {
        "level": "vibration level",
        "confidence": "the model's confidence",
        "unknown": "the share of unknown verdicts",
        "faults": "the share of fault verdicts",
    }.get(row["measure"], row["measure"])
    amount = (
        f"{abs(row['step']):.1f} dB" if row["measure"] == "level" else f"{abs(row['step']) * 100:.0f} points"
    )
    return f"{name} {'rose' if row['step'] > 0 else 'fell'} by {amount} around {when(row['time'])}"


FILTERS = {
    each.__name__: each
    for each in (when, in_zone, local, words, hours, ago, percent, number, size, counted, shift, step)
}
