"""The geometry of a chart that needs no script, in percent of its width and height."""

import math
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...queries.buckets import step_for
from ...times import DAY, MINUTE, floor
from ..formats import ZONE
from .chart import TIME, Axis

_COLUMNS = 400  # a longer line keeps the lowest and highest point of each


def position(axis: Axis, values: Any) -> Any:
    return np.round(np.clip((values - axis.low) / (axis.high - axis.low or 1), 0, 1) * 100, 2)


def _time_ticks(axis: Axis, count: int) -> list[tuple[float, str]]:
    zone, length = ZONE.get(), timedelta(seconds=axis.high - axis.low)
    step = max(step_for(length / count), timedelta(seconds=1))

    def label(time: datetime) -> str:
        if step >= 28 * DAY:
            return f"{time.day} {time:%b %y}"
        if step >= MINUTE and time == floor(time, DAY):
            return f"{time.day} {time:%b}"
        return f"{time:%H:%M}" if step >= MINUTE else f"{time:%H:%M:%S}"

    first = floor(datetime.fromtimestamp(axis.low, zone).replace(tzinfo=UTC), step)  # on the local clock
    times = (first + index * step for index in range(length // step + 2))
    return [(time.replace(tzinfo=zone).timestamp(), label(time)) for time in times]


def _number_ticks(axis: Axis, count: int) -> list[tuple[float, str]]:
    least = (axis.high - axis.low) / count
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= least * 0.999)
    values = (index * step for index in range(math.floor(axis.low / step), math.ceil(axis.high / step) + 1))
    return [(value, f"{value:,.6g}") for value in values]


def ticks(axis: Axis, count: int) -> list[tuple[float, str]]:
    """The positions and labels of up to about `count` round values."""
    found = (_time_ticks if axis.unit == TIME else _number_ticks)(axis, count)
    return [(position(axis, value), label) for value, label in found if axis.low <= value <= axis.high]


def _thinned(xs: NDArray[Any], ys: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    edges = np.linspace(0, len(xs), _COLUMNS, endpoint=False).astype(int)
    extremes = np.column_stack([np.fmin.reduceat(ys, edges), np.fmax.reduceat(ys, edges)])
    return xs[edges].repeat(2), extremes.ravel()


def paths(x: Axis, y: Axis, xs: ArrayLike, ys: ArrayLike) -> tuple[str, str]:
    """An SVG path through the points, and one of the points that are too far from others to make a line."""
    xs, ys = np.asarray(xs, float), np.asarray(ys, float)
    inside = (xs >= x.low) & (xs <= x.high)
    xs, ys = _thinned(xs[inside], ys[inside]) if inside.sum() > 2 * _COLUMNS else (xs[inside], ys[inside])
    lines, dots = [], []
    for piece in np.split(
        np.column_stack([position(x, xs), 100 - position(y, ys)]), np.where(np.isnan(ys))[0]
    ):
        points = [f"{px:g} {py:.1f}" for px, py in piece.tolist() if not math.isnan(py)]
        if points:
            lines.append(f"M{'L'.join(points)}")
            dots += [f"M{points[-1]}h0"] * bool(piece[-1, 0] - piece[-len(points), 0] < 1)
    return "".join(lines), "".join(dots)
