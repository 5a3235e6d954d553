"""What a chart holds. static/charts.js draws it on the dashboard, and svg.py in the report."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from ...times import Span

TIME = "time"  # the unit of an axis that counts seconds since 1970


class Axis(NamedTuple):
    low: float
    high: float
    unit: str = ""


def time_axis(span: Span) -> Axis:
    return Axis(span.start.timestamp(), max(span.end.timestamp(), span.start.timestamp() + 0.1), TIME)


def axis_around(*values: ArrayLike, zero: bool = False) -> Axis:
    """An axis with a little room beyond the values. With `zero`, it includes that."""
    finite = np.concatenate([np.zeros(int(zero)), *(np.asarray(each, float).ravel() for each in values)])
    finite = finite[np.isfinite(finite)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    room = 0.06 * (high - low or abs(high) or 1)
    return Axis(0 if zero and low == 0 else low - room, high + room)


class Line(NamedTuple):
    """NaN in `ys` breaks the line. A `reference` is drawn behind the others, in grey."""

    name: str
    xs: ArrayLike
    ys: ArrayLike
    style: Literal["line", "dots", "reference"] = "line"


class Mark(NamedTuple):
    at: float
    label: str
    tone: Literal["warning", "critical", "plain"] = "plain"


class Waterfall(NamedTuple):
    """Spectra in dB at the points `xs`, oldest first. The chart's y axis gives the range of the colours."""

    xs: ArrayLike
    rows: ArrayLike
    times: list[datetime]


class Chart(NamedTuple):
    """Charts of one `group` share their zoom and their cursor."""

    title: str
    group: str
    x: Axis
    y: Axis
    lines: Sequence[Line]
    marks: Sequence[Mark] = ()  # on the x axis
    limits: Sequence[Mark] = ()  # on the y axis
    band: tuple[Line, Line] | None = None  # the lower and upper edge of what is normal
    waterfall: Waterfall | None = None


def _numbers(values: ArrayLike) -> Any:
    """Four digits are enough to draw and to read, and they halve the size of a page."""
    values = np.asarray(values, float)
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    return np.round(values, 4 - int(np.log10(largest or 1) // 1)).tolist()


def _positions(xs: ArrayLike) -> Any:
    xs = np.asarray(xs, float)
    steps = np.diff(xs)
    even = len(xs) > 100 and np.ptp(steps) < 1e-6 * steps[0]
    return {"start": float(xs[0]), "step": float(steps.mean())} if even else xs.tolist()


def to_json(chart: Chart) -> str:
    def line(each: Line) -> dict[str, Any]:
        return each._asdict() | {"xs": _positions(each.xs), "ys": _numbers(each.ys)}

    content = chart._asdict() | {
        "lines": [line(each) for each in chart.lines],
        "band": [line(each) for each in chart.band or ()],
    }
    if fall := chart.waterfall:
        rows = np.round(np.asarray(fall.rows, float), 1).tolist()
        content["waterfall"] = {"xs": _positions(fall.xs), "rows": rows, "times": fall.times}
    return msgspec.json.encode(content, enc_hook=float).decode()
