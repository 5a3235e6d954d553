"""Payloads to messages and back. A payload is a JSON object or a MessagePack map."""

import base64
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import UNSET

from ..common.errors import InputError
from . import limits
from .builders import make_context, make_crank, make_frame
from .payloads import is_msgpack, looks_like_hex, parse, split_off_numbers, to_floats
from .readings import to_reading
from .signals import SECOND, Crank, Frame, Message
from .times import to_microseconds
from .topics import parse_topic, topic_of

__all__ = ["decode", "encode", "make_context", "make_crank", "make_frame"]

_DTYPES = {"int16": np.dtype("<i2"), "float32": np.dtype("<f4")}
_PACKED_ARRAY, _PACKED_FLOAT, _PACKED_DTYPE = b"\xdc", b"\xcb", np.dtype(">f8")  # of MessagePack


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


class _PackedCrankPayload(_CrankPayload):
    teeth: msgspec.Raw = msgspec.Raw()  # pyright: ignore[reportIncompatibleVariableOverride]


class _ContextPayload(msgspec.Struct, omit_defaults=True, gc=False):
    t: float | datetime
    rpm: Any = UNSET
    load: Any = UNSET
    kw: Any = UNSET
    coolant_c: Any = UNSET
    exhaust_c: Any = None
    values: Any = None


def _time_us(t: float | datetime) -> int:
    if not isinstance(t, float):
        return to_microseconds(t)  # pyright: ignore[reportArgumentType]
    if not 0 <= t < limits.MAX_TIME_S:
        raise InputError("`t` is not Unix seconds between 1970 and 2200: is it in milliseconds?")
    return round(t * SECOND)


def _reading(value: Any) -> float | None:
    return value if type(value) is float else None if value is UNSET else to_reading(value)


def _samples(frame: _FramePayload, payload: bytes) -> np.ndarray:
    if not isinstance(frame.samples, bytes):
        return to_floats(frame.samples)
    if frame.dtype is None:
        raise InputError("`samples` as bytes need `dtype`: 'int16' or 'float32'")
    if not is_msgpack(payload) and looks_like_hex(base64.b64encode(frame.samples[:96]).decode()):
        raise InputError('`samples` look like hex: send base64, or write a mapping with encoding = "hex"')
    try:
        return np.frombuffer(frame.samples, _DTYPES[frame.dtype])
    except ValueError:
        raise InputError(f"the bytes of `samples` are not a whole number of {frame.dtype} values") from None


def _frame(payload: bytes) -> tuple[_FramePayload, np.ndarray]:
    if apart := split_off_numbers(payload):
        with suppress(InputError):  # the whole payload gives the right position in its error
            if (rest := parse(apart[0], _FramePayload)).samples == []:
                return rest, apart[1]
    frame: _FramePayload = parse(payload, _FramePayload)
    return frame, _samples(frame, payload)


def _crank(payload: bytes) -> tuple[_CrankPayload, np.ndarray | None]:
    """In MessagePack, teeth that are all 64-bit floats are read with no Python object for each."""
    if is_msgpack(payload):
        crank = parse(payload, _PackedCrankPayload)
        if not crank.teeth:
            return crank, None
        packed = bytes(crank.teeth)  # a mark and a count, and then a mark and eight bytes for each
        if packed[:1] == _PACKED_ARRAY and (marks := packed[3::9]) and not marks.strip(_PACKED_FLOAT):
            return crank, np.ndarray(len(marks), _PACKED_DTYPE, packed, 4, 9).astype(float)
    crank = parse(payload, _CrankPayload)
    return crank, None if crank.teeth is None else to_floats(crank.teeth)


def decode(topic: str, payload: bytes) -> Message:
    """Raises InputError, and nothing else, whatever the payload."""
    source = parse_topic(topic)
    if source.kind == "context":
        readings = msgspec.structs.asdict(parse(payload, _ContextPayload))
        return make_context(source.engine, _time_us(readings.pop("t")), **readings)
    if source.channel is None:
        crank, teeth_s = _crank(payload)
        t_us, rpm, load = _time_us(crank.t), _reading(crank.rpm), _reading(crank.load)
        return make_crank(source.engine, t_us, rpm=rpm, load=load, teeth_s=teeth_s, cam_s=crank.cam)
    frame, samples = _frame(payload)
    return make_frame(
        source.engine,
        source.channel,
        _time_us(frame.t),
        frame.rate,
        samples,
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
