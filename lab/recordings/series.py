"""What every format's reader gives: the series in a file, with whatever the file says about them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.errors import InputError

BLOCK = 1 << 17  # samples read at a time
DAY_S = 86_400

Blocks = Callable[[], Iterator[np.ndarray]]  # must pickle: a partial of a module's function

RATE_NAME = r"fs|sr|s?rate|(sampl(e|ing)|data|scan)[ _]?(rate|freq(uency)?)"
INTERVAL_NAME = r"dt|delta[ _]?[tx]|[tx]?inc(r|rement)?|tinterval|sampl(e|ing)[ _]?(interval|period)"
_RANGE = re.compile(r"^(±|\+/?-)?\s*([2-9]|[1-9]\d+)\s*(?=g$)")  # of the sensor, as in `X (±16 g)`
_WITH_UNIT = re.compile(r"(.*?)\s*(?:\[([^\[\]]*)\]|\(([^()]*)\))|(.+)_(m?g|[mun]?s|ms2|mps2)", re.IGNORECASE)


class NoVibrationError(InputError):
    """The file holds something else, such as a log of temperatures. In a folder, it is left out."""


@dataclass(frozen=True, eq=False)
class Series:
    """One column of numbers. It may be a signal, but also a time, a counter or a speed."""

    name: str
    length: int
    blocks: Blocks
    unit: str | None = None
    rate_hz: float | None = None
    start_us: int | None = None
    rpm: float | None = None
    numbered: bool = False  # the file gives it no name
    signal: bool = False  # the format holds nothing but signals
    simulated: bool = False  # the file says that our simulator made it
    group: str = ""  # a time column serves the series of its group
    time: "Series | None" = None
    unusable: str | None = None  # why it can't be read. It is listed so that no other is taken for it.
    records: tuple[tuple[int, float], ...] = ()  # the first row of each, and its seconds since the first
    rate_error: float = 0.0  # how far rounding may have moved the stated rate, as a fraction
    possible_rates: tuple[str, ...] = ()  # where the file states several
    device_names: tuple[str, ...] = ()  # its numbers are indices of these, and tell whose row it is

    @property
    def bare_name(self) -> str:
        """The name without its unit, and without the struct or group that holds it."""
        return split_unit(self.name.removeprefix(self.group))[0].lower()

    def is_sampled_with(self, signal: "Series") -> bool:
        same_times = self.time is signal.time if self.time else self.group in (signal.group, "")
        return same_times and self.length == signal.length and self.rate_hz in (signal.rate_hz, None)


def split_unit(name: str) -> tuple[str, str | None]:
    """Split `acc [g]`, `acc (g)` or `acc_g`."""
    if match := _WITH_UNIT.fullmatch(name):
        return match[1] or match[4] or "", _RANGE.sub("", match[2] or match[3] or match[5] or "") or None
    return name, None


def rate_from(step_s: float | None) -> float | None:
    """Rounded, so that a step of 2e-5 s gives 50,000 Hz and not a hair less."""
    return float(f"{1 / step_s:.12g}") if step_s else None


def times_as_seconds(values: Any) -> Any:
    """NumPy's dates become seconds since 1970, and its durations seconds. Numbers stay as they are."""
    values = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
    return values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values


def regroup(blocks: Iterator[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same numbers in blocks of `size`, but for the last."""
    held, count = [], 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count >= size:
            joined = np.concatenate(held) if len(held) > 1 else block
            whole = count - count % size
            yield from joined[:whole].reshape(-1, size)
            held, count = [joined[whole:]] if whole < count else [], count - whole
    if count:
        yield np.concatenate(held)
