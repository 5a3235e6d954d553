"""Payloads to messages and back. A payload is a JSON object or a MessagePack map."""

import base64
import math
import re
from datetime import datetime
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import UNSET
from numpy.typing import ArrayLike, NDArray

from ..common.errors import InputError
from . import limits
from .names import check_name
from .readings import to_reading, to_readings
from .signals import SECOND, Context, Crank, Frame, Message
from .times import from_unix, to_microseconds
from .topics import parse_topic, topic_of
from .units import metres_per_s2

T = TypeVar("T")

_DTYPES = {"int16": np.dtype("<i2"), "float32": np.dtype("<f4")}
_MSGPACK_MAP = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_HEX = re.compile(r"(?=[A-Fa-f]*[0-9])[0-9A-Fa-f]{32,}")


class _FramePayload(msgspec.Struct, omit_defaults=True, gc=False):
    t: float | datetime
    rate: float
    samples: list[float | None] | bytes  # null is how JSON says NaN
    dtype: Literal["int16", "float32"] | None = None
    unit: str | None = None
    scale: float | None = None
    index: int | None = None
    rpm: Any = UNSET  # readings have no type here, so that a bad one doesn't cost the whole message
    window: float | None = None
    simulated: Any = False  # anything but true is ignored, as it was before the field had a meaning


class _CrankPayload(msgspec.Struct, omit_defaults=True, gc=False):
    t: float | datetime
    rpm: Any = UNSET
    load: Any = UNSET
    teeth: list[float] | None = None
    cam: list[float] | None = None


class _ContextPayload(msgspec.Struct, omit_defaults=True, gc=False):
    t: float | datetime
    rpm: Any = UNSET
    load: Any = UNSET
    kw: Any = UNSET
    coolant_c: Any = UNSET
    exhaust_c: Any = None
    values: Any = None


def _check_source(t_us: int, *names: str) -> None:
    if not 0 <= t_us < limits.MAX_TIME_S * SECOND:
        raise InputError("the time is not between 1970 and 2200")
    for name in names:
        check_name(name)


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
    simulated: bool = False,
) -> Frame:
    """A checked frame in m/s². Here and below, bad readings pass: the worker leaves only those out."""
    _check_source(t_us, engine, channel)
    _check_range("rate", rate_hz, limits.MIN_RATE_HZ, limits.MAX_RATE_HZ)
    _check_range("index", index, 0, 2**62)
    _check_range("window", window_s, limits.MIN_WINDOW_S, limits.MAX_WINDOW_S)
    if not math.isfinite(scale) or scale == 0:
        raise InputError(f"`scale` is {scale:g}: it must be finite and not zero")
    with np.errstate(all="ignore"):  # what overflows is flagged with its window
        values = np.array(samples, np.float32)
        if (factor := scale * metres_per_s2(unit[:30])) != 1:
            values *= factor
    if values.ndim != 1 or not len(values):
        raise InputError("`samples` must be a flat list with at least one number")
    return Frame(engine, channel, t_us, float(rate_hz), values, index, rpm, window_s, simulated)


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
    if rpm is None and load is None and teeth_s is None:
        raise InputError("a crank message needs `rpm` or `teeth`")
    return Crank(engine, t_us, rpm, load, _edges("teeth", teeth_s), _edges("cam", cam_s))


def make_context(engine: str, t_us: int, **readings: Any) -> Context:
    """The readings are any of `rpm`, `load`, `kw`, `coolant_c`, and the maps `exhaust_c` and `values`."""
    _check_source(t_us, engine)
    maps = {name: to_readings(readings.pop(name, None)) for name in ("exhaust_c", "values")}
    numbers = {name: to_reading(value) for name, value in readings.items() if value is not UNSET}
    if not numbers and not any(maps.values()):
        raise InputError("a context message needs `rpm`, `load`, `kw`, `coolant_c`, `exhaust_c` or `values`")
    return Context(engine, t_us, **numbers, **maps)  # pyright: ignore[reportArgumentType]


def _time_us(t: float | datetime) -> int:
    if isinstance(t, datetime):
        return to_microseconds(t)
    if not 0 <= t < limits.MAX_TIME_S:
        raise InputError("`t` is not Unix seconds between 1970 and 2200: is it in milliseconds?")
    return from_unix(t, "s")


def _reading(value: Any) -> float | None:
    return None if value is UNSET else to_reading(value)


def looks_like_hex(text: str) -> bool:
    """Hex is valid base64 too. Base64 of a signal has only its characters when flat, and then no digit."""
    return bool(_HEX.fullmatch(text))


def _samples(frame: _FramePayload, *, is_json: bool) -> np.ndarray:
    if isinstance(frame.samples, list):
        return np.fromiter(frame.samples, np.float64, len(frame.samples))
    if frame.dtype is None:
        raise InputError("`samples` as bytes need `dtype`: 'int16' or 'float32'")
    if is_json and looks_like_hex(base64.b64encode(frame.samples[:96]).decode()):
        raise InputError('`samples` look like hex: send base64, or write a mapping with encoding = "hex"')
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
    source = parse_topic(topic)
    if source.kind == "context":
        readings = msgspec.structs.asdict(parse(payload, _ContextPayload))
        return make_context(source.engine, _time_us(readings.pop("t")), **readings)
    if source.channel is None:
        crank = parse(payload, _CrankPayload)
        t_us, rpm, load = _time_us(crank.t), _reading(crank.rpm), _reading(crank.load)
        return make_crank(source.engine, t_us, rpm=rpm, load=load, teeth_s=crank.teeth, cam_s=crank.cam)
    frame = parse(payload, _FramePayload)
    return make_frame(
        source.engine,
        source.channel,
        _time_us(frame.t),
        frame.rate,
        _samples(frame, is_json=payload[0] not in _MSGPACK_MAP),
        unit=frame.unit or "m/s2",
        scale=1.0 if frame.scale is None else frame.scale,
        index=frame.index,
        rpm=_reading(frame.rpm),
        window_s=frame.window,
        simulated=frame.simulated is True,
    )


def encode(message: Message) -> tuple[str, bytes]:
    """The topic and MessagePack payload that `decode` turns back into `message`, bit for bit."""
    t, rpm = message.t_us / SECOND, _field(message.rpm)
    if isinstance(message, Frame):
        samples = message.samples.astype("<f4", copy=False).tobytes()
        payload = _FramePayload(
            t,
            message.rate_hz,
            samples,
            "float32",
            index=message.index,
            rpm=rpm,
            window=message.window_s,
            simulated=message.simulated,
        )
    elif isinstance(message, Crank):
        payload = _CrankPayload(t, rpm, _field(message.load), message.teeth_s, message.cam_s)  # pyright: ignore[reportArgumentType]
    else:
        numbers = map(_field, (message.load, message.kw, message.coolant_c))
        payload = _ContextPayload(t, rpm, *numbers, exhaust_c=message.exhaust_c, values=message.values)
    return topic_of(message), msgspec.msgpack.encode(payload, enc_hook=lambda numbers: numbers.tolist())


def _field(reading: float | None) -> Any:
    return UNSET if reading is None else float(reading)
