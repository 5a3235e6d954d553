"""The geometry of charts, in percent of their width and height. templates/charts.html draws them."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..queries.buckets import step_for
from ..queries.summaries import Span
from ..times import floor, to_us

_COLUMNS = 400  # a longer line keeps the lowest and highest point of each


class Axis(NamedTuple):
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def at(self, values: Any) -> Any:
        return np.round(np.clip((values - self.low) / (self.high - self.low), 0, 1) * 100, 2)


def number_axis(low: float, high: float, *, snap: bool = True, count: int = 4) -> Axis:
    """Ticks at round numbers. With `snap`, the axis grows to end on two of them."""
    high = high if high > low else low + (abs(low) or 1)
    power = 10.0 ** math.floor(math.log10((high - low) / count))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= (high - low) / count * 0.999)
    marks = [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
    if snap:
        low, high = marks[0], marks[-1]
    return Axis(low, high, [(mark, f"{mark:,.6g}") for mark in marks if low <= mark <= high])


def level_axis(*lines: ArrayLike) -> Axis:
    """From zero to above all values."""
    return number_axis(
        0,
        1.05
        * max((np.nan_to_num(np.asarray(line, float), posinf=0).max(initial=0) for line in lines), default=1),
    )


HEALTH_AXIS = Axis(0, 1, [(0, "0"), (0.5, "50"), (1, "100")])


def time_axis(span: Span) -> Axis:
    length = span.end - span.start
    step = max(step_for(length / 7), timedelta(seconds=1))

    def label(time: datetime) -> str:
        if step >= timedelta(days=28):
            return f"{time:%b %Y}"
        if step >= timedelta(minutes=1) and time == floor(time, timedelta(days=1)):
            return f"{time.day} {time:%b}"
        return f"{time:%H:%M}" if step >= timedelta(minutes=1) else f"{time:%H:%M:%S}"

    marks = (floor(span.start, step) + index * step for index in range(length // step + 2))
    ticks = [(float(to_us(mark)), label(mark)) for mark in marks if span.start <= mark <= span.end]
    return Axis(to_us(span.start), to_us(span.end) + 1, ticks)


def _thinned(xs: NDArray[Any], ys: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    edges = np.linspace(0, len(xs), _COLUMNS, endpoint=False).astype(int)
    extremes = np.column_stack([np.minimum.reduceat(ys, edges), np.maximum.reduceat(ys, edges)])
    return xs[edges].repeat(2), extremes.ravel()


def path(x: Axis, y: Axis, xs: ArrayLike, ys: ArrayLike) -> str:
    """An SVG path through the points, broken where an unusually long stretch has none."""
    xs, ys = np.asarray(xs, float), np.asarray(ys, float)
    xs, ys = xs[np.isfinite(ys)], ys[np.isfinite(ys)]
    if len(xs) > 2 * _COLUMNS:
        xs, ys = _thinned(xs, ys)
    steps = np.diff(xs)
    joined = [False, *(steps <= 3 * np.median(steps[steps > 0]) if (steps > 0).any() else steps > 0)]
    points = zip(joined, x.at(xs).tolist(), (100 - y.at(ys)).tolist(), strict=False)
    return "".join(f"L{px:g} {py:.1f}" if on else f"M{px:g} {py:.1f}h0" for on, px, py in points)


class Line(NamedTuple):
    name: str
    xs: ArrayLike
    ys: ArrayLike


class Mark(NamedTuple):
    at: float
    severity: str
    text: str


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line]
    marks: Sequence[Mark] = ()


class Lane(NamedTuple):
    """When one verdict was given: a bar for each bucket, as high as that verdict's share."""

    label: str
    fault: bool
    simulated: bool
    hours: float
    path: str


def bars(x: Axis, starts: ArrayLike, ends: ArrayLike, shares: ArrayLike) -> str:
    edges = zip(x.at(np.asarray(starts)), x.at(np.asarray(ends)), np.asarray(shares, float), strict=True)
    return "".join(f"M{left:g} 100V{100 - 100 * share:.0f}H{right:g}V100z" for left, right, share in edges)
