"""Builds messages from their fields, and refuses those that are outside the limits."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import UNSET
from numpy.typing import ArrayLike, NDArray

from ..common.errors import InputError
from . import limits
from .limits import MAX_RATE_HZ, MAX_WINDOW_S, MIN_RATE_HZ, MIN_WINDOW_S
from .names import check_name
from .readings import to_reading, to_readings
from .signals import SECOND, Context, Crank, Frame, Samples
from .units import metres_per_s2

_END_US = limits.MAX_TIME_S * SECOND
_MAX_INDEX = 2**62


def _check_source(t_us: int, engine: str) -> None:
    if not 0 <= t_us < _END_US:
        raise InputError("the time is not between 1970 and 2200")
    check_name(engine)


def _outside(field: str, value: float, low: float, high: float) -> InputError:
    return InputError(f"`{field}` is {value:g}, outside {low:,} to {high:,}")


def _scaled(samples: ArrayLike, factor: float) -> Samples:
    values = np.array(samples, np.float32)
    if factor != 1:
        values *= _as_float32(factor)
    return values


@lru_cache(maxsize=1024)
def _as_float32(factor: float) -> Samples:
    """NumPy takes longer to convert a plain number than to multiply a frame."""
    return np.array(factor, np.float32)


# What overflows is flagged with its window. Hiding the warning is slow, and counts never give one.
_scaled_quietly = np.errstate(all="ignore")(_scaled)


def make_frame(
    engine: str,
    channel: str,
    t_us: int,
    rate_hz: float,
    samples: ArrayLike,
    *,
    unit: str = "m/s2",
    scale: float = 1.0,
    index: int | None = None,
    rpm: float | None = None,
    window_s: float | None = None,
    simulated: bool = False,
) -> Frame:
    """A checked frame in m/s². Here and below, bad readings pass: the worker leaves only those out."""
    _check_source(t_us, engine)
    check_name(channel)
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise _outside("rate", rate_hz, MIN_RATE_HZ, MAX_RATE_HZ)
    if index is not None and not 0 <= index <= _MAX_INDEX:
        raise _outside("index", index, 0, _MAX_INDEX)
    if window_s is not None and not MIN_WINDOW_S <= window_s <= MAX_WINDOW_S:
        raise _outside("window", window_s, MIN_WINDOW_S, MAX_WINDOW_S)
    if not math.isfinite(scale) or scale == 0:
        raise InputError(f"`scale` is {scale:g}: it must be finite and not zero")
    factor = scale * metres_per_s2(unit[:30])
    are_counts = isinstance(samples, np.ndarray) and samples.dtype.kind == "i" and -1e9 < factor < 1e9
    values = _scaled(samples, factor) if are_counts else _scaled_quietly(samples, factor)
    if values.ndim != 1 or not len(values):
        raise InputError("`samples` must be a flat list with at least one number")
    return Frame(engine, channel, t_us, float(rate_hz), values, index, rpm, window_s, simulated)


def _edges(field: str, offsets_s: ArrayLike) -> NDArray[np.float64]:
    edges, most_s = np.asarray(offsets_s, float), limits.MAX_EDGE_OFFSET_S
    if edges.ndim != 1 or (count := len(edges)) > limits.MAX_EDGES:
        raise InputError(f"`{field}` must be a flat list of at most {limits.MAX_EDGES:,} times")
    rises = count < 2 or False not in (edges[1:] >= edges[:-1]).tobytes()  # much quicker than `all`
    if count and not (rises and -most_s <= edges.item(0) and edges.item(-1) <= most_s):
        raise InputError(f"`{field}` must ascend, in seconds after `t` and within {most_s} s of it")
    return edges


def make_crank(
    engine: str,
    t_us: int,
    *,
    rpm: float | None = None,
    load: float | None = None,
    teeth_s: ArrayLike | None = None,
    cam_s: ArrayLike | None = None,
) -> Crank:
    _check_source(t_us, engine)
    if rpm is None and load is None and teeth_s is None:
        raise InputError("a crank message needs `rpm` or `teeth`")
    teeth_s = None if teeth_s is None else _edges("teeth", teeth_s)
    return Crank(engine, t_us, rpm, load, teeth_s, None if cam_s is None else _edges("cam", cam_s))


def make_context(engine: str, t_us: int, **readings: Any) -> Context:
    """The readings are any of `rpm`, `load`, `kw`, `coolant_c`, and the maps `exhaust_c` and `values`."""
    _check_source(t_us, engine)
    maps = {name: to_readings(readings.pop(name, None)) for name in ("exhaust_c", "values")}
    numbers = {name: to_reading(value) for name, value in readings.items() if value is not UNSET}
    if not numbers and not any(maps.values()):
        raise InputError("a context message needs `rpm`, `load`, `kw`, `coolant_c`, `exhaust_c` or `values`")
    return Context(engine, t_us, **numbers, **maps)  # pyright: ignore[reportArgumentType]
