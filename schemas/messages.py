"""Payloads to messages and back. A payload is a JSON object or a MessagePack map."""

import math
from datetime import UTC, datetime, timedelta
from typing import Literal, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..common.errors import InputError
from . import limits
from .signals import GRAVITY, SECOND, Crank, Frame, Message
from .topics import parse_topic, topic_of

T = TypeVar("T")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"m/s2": 1.0, "m/s²": 1.0, "m/s^2": 1.0, "g": GRAVITY}
_DTYPES = {"int16": np.dtype("<i2"), "float32": np.dtype("<f4")}
_MSGPACK_MAP = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])


class _FramePayload(msgspec.Struct, omit_defaults=True, gc=False):
    t: float | datetime
    rate: float
    samples: list[float | None] | bytes  # null is how JSON says NaN
    dtype: Literal["int16", "float32"] | None = None
    unit: str | None = None
    scale: float | None = None
    index: int | None = None
    rpm: float | None = None
    window: float | None = None


class _CrankPayload(msgspec.Struct, omit_defaults=True, gc=False):
    t: float | datetime
    rpm: float | None = None
    load: float | None = None
    teeth: list[float] | None = None
    cam: list[float] | None = None


def to_microseconds(t: float | datetime) -> int:
    """Unix seconds or a date, as our time. A date with no zone is UTC."""
    if isinstance(t, datetime):
        return (t.replace(tzinfo=t.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    if not 0 <= t < limits.MAX_TIME_S:
        raise InputError("`t` is not Unix seconds between 1970 and 2200: is it in milliseconds?")
    return round(t * SECOND)


def _check_source(t_us: int, *names: str) -> None:
    if not 0 <= t_us < limits.MAX_TIME_S * SECOND:
        raise InputError("the time is not between 1970 and 2200")
    for name in names:
        if not 0 < len(name) <= limits.MAX_NAME_LENGTH:
            raise InputError(f"engine and channel names need 1 to {limits.MAX_NAME_LENGTH} characters")


def _check_range(field: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise InputError(f"`{field}` is {value:g}, outside {low:,} to {high:,}")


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
) -> Frame:
    """A checked frame in m/s². A bad `rpm` passes here, so that it doesn't cost the samples."""
    _check_source(t_us, engine, channel)
    _check_range("rate", rate_hz, limits.MIN_RATE_HZ, limits.MAX_RATE_HZ)
    _check_range("index", index, 0, 2**62)
    _check_range("window", window_s, limits.MIN_WINDOW_S, limits.MAX_WINDOW_S)
    if unit not in _UNITS:
        raise InputError(f"`unit` is {unit[:20]!r}, not 'm/s2' or 'g'")
    if not math.isfinite(scale) or scale == 0:
        raise InputError(f"`scale` is {scale:g}: it must be finite and not zero")
    with np.errstate(all="ignore"):  # what overflows is flagged with its window
        values = np.array(samples, np.float32)
        if (factor := scale * _UNITS[unit]) != 1:
            values *= factor
    if values.ndim != 1 or not len(values):
        raise InputError("`samples` must be a flat list with at least one number")
    return Frame(engine, channel, t_us, float(rate_hz), values, index, rpm, window_s)


def _edges(field: str, offsets_s: ArrayLike | None) -> NDArray[np.float64] | None:
    if offsets_s is None:
        return None
    edges, most_s = np.asarray(offsets_s, np.float64), limits.MAX_EDGE_OFFSET_S
    if edges.ndim != 1 or len(edges) > limits.MAX_EDGES:
        raise InputError(f"`{field}` must be a flat list of at most {limits.MAX_EDGES:,} times")
    if len(edges) and not (-most_s <= edges[0] <= edges[-1] <= most_s and (edges[1:] >= edges[:-1]).all()):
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
    if rpm is None and teeth_s is None:
        raise InputError("a crank message needs `rpm` or `teeth`")
    _check_range("rpm", rpm, 0, limits.MAX_RPM)
    _check_range("load", load, 0, limits.MAX_LOAD)
    return Crank(engine, t_us, rpm, load, _edges("teeth", teeth_s), _edges("cam", cam_s))


def _samples(frame: _FramePayload) -> np.ndarray:
    if isinstance(frame.samples, list):
        return np.fromiter(frame.samples, np.float64, len(frame.samples))
    if frame.dtype is None:
        raise InputError("`samples` as bytes need `dtype`: 'int16' or 'float32'")
    if len(frame.samples) % _DTYPES[frame.dtype].itemsize:
        raise InputError(f"the bytes of `samples` are not a whole number of {frame.dtype} values")
    return np.frombuffer(frame.samples, _DTYPES[frame.dtype])


def parse(payload: bytes, kind: type[T]) -> T:
    """JSON or MessagePack, whichever `payload` is, as a `kind`."""
    if len(payload) > limits.MAX_PAYLOAD_BYTES:
        raise InputError(f"the payload is over the limit of {limits.MAX_PAYLOAD_BYTES >> 20} MiB")
    codec = msgspec.msgpack if payload and payload[0] in _MSGPACK_MAP else msgspec.json
    try:
        return codec.decode(payload, type=kind)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if codec is msgspec.json and (b"NaN" in payload or b"Infinity" in payload):
            raise InputError("JSON has no NaN or Infinity: send null for such a sample") from None
        raise InputError(f"not a whole JSON object or MessagePack map: {error}") from None
    except RecursionError:
        raise InputError("the payload is nested too deeply") from None


def decode(topic: str, payload: bytes) -> Message:
    """Raises InputError, and nothing else, whatever the payload."""
    engine, channel = parse_topic(topic)
    if channel is None:
        crank = parse(payload, _CrankPayload)
        t_us = to_microseconds(crank.t)
        return make_crank(engine, t_us, rpm=crank.rpm, load=crank.load, teeth_s=crank.teeth, cam_s=crank.cam)
    frame = parse(payload, _FramePayload)
    return make_frame(
        engine,
        channel,
        to_microseconds(frame.t),
        frame.rate,
        _samples(frame),
        unit=frame.unit or "m/s2",
        scale=1.0 if frame.scale is None else frame.scale,
        index=frame.index,
        rpm=frame.rpm,
        window_s=frame.window,
    )


def encode(message: Message) -> tuple[str, bytes]:
    """The topic and MessagePack payload that `decode` turns back into `message`, bit for bit."""
    t, rpm = message.t_us / SECOND, None if message.rpm is None else float(message.rpm)
    if isinstance(message, Frame):
        samples = message.samples.astype("<f4", copy=False).tobytes()
        payload = _FramePayload(
            t, message.rate_hz, samples, "float32", index=message.index, rpm=rpm, window=message.window_s
        )
    else:
        payload = _CrankPayload(t, rpm, message.load, message.teeth_s, message.cam_s)  # pyright: ignore[reportArgumentType]
    return topic_of(message), msgspec.msgpack.encode(payload, enc_hook=lambda numbers: numbers.tolist())
