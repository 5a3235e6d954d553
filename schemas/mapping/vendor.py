"""From the values that a mapping finds in a payload to checked messages."""

import base64
import math
import struct
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from ...common.errors import InputError
from .. import limits
from ..config.mapping import Mapping
from ..messages import make_crank, make_frame, parse, to_microseconds
from ..signals import SECOND, Message
from ..units import SECONDS, metres_per_s2, unix_unit

OPTIONAL = ("rpm", "load", "cam")  # without any other, samples could be misread
_CODES = {"int8": "b", "int16": "h", "int32": "i", "int64": "q", "float32": "f", "float64": "d"}
_CODES |= {f"u{name}": code.upper() for name, code in _CODES.items() if name.startswith("int")}


class _Values(msgspec.Struct, gc=False):
    engine: str | int
    t: int | float | str
    channel: str | int | None = None
    t_ns: float = 0
    samples: Any = None
    rate: float | None = None
    interval: float | None = None
    unit: str = "m/s2"
    scale: float = 1
    index: int | None = None
    window: float | None = None
    rpm: float | None = None
    load: float | None = None
    teeth: list[float] | None = None
    cam: list[float] | None = None


def look_up(node: Any, path: str) -> Any:
    """The value at `tags.unit` or `data.0`, or every one at `points.*.x`. None if there is none."""
    if isinstance(node, dict) and path in node:
        return node[path]
    key, _, rest = path.partition(".")
    if isinstance(node, list) and key == "*":
        return [look_up(item, rest) for item in node] if rest else node
    if isinstance(node, list) and key.isdecimal() and int(key) < len(node):
        return look_up(node[int(key)], rest) if rest else node[int(key)]
    return look_up(node[key], rest) if isinstance(node, dict) and key in node else None


def payload_values(mapping: Mapping, payload: bytes) -> dict[str, Any]:
    if mapping.header is None:
        document, found = parse(payload, Any), {}  # pyright: ignore[reportArgumentType]
        for field, path in mapping.fields.items():
            if (value := look_up(document, path)) is not None:
                found[field] = value
            elif field not in OPTIONAL:
                raise InputError(f"the payload has no `{path}`, which the mapping takes for `{field}`")
        return found
    layout = "<>"[mapping.byte_order == "big"] + "".join(_CODES[slot.type] for slot in mapping.header)
    size = struct.calcsize(layout)
    if not size <= len(payload) <= limits.MAX_PAYLOAD_BYTES:
        most = limits.MAX_PAYLOAD_BYTES >> 20
        raise InputError(f"the payload is shorter than its header of {size} bytes, or over {most} MiB")
    numbers = zip(mapping.header, struct.unpack_from(layout, payload), strict=True)
    return {slot.field: number for slot, number in numbers if slot.field} | {"samples": payload[size:]}


def to_messages(mapping: Mapping, found: dict[str, Any]) -> list[Message]:
    if isinstance(found["t"], datetime):  # MessagePack has a type for it
        found["t"] = found["t"].isoformat()
    try:
        values = msgspec.convert(found, _Values, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    for field, factor in mapping.factors.items():
        if (value := getattr(values, field)) is not None:
            setattr(values, field, [v * factor for v in value] if isinstance(value, list) else value * factor)
    engine, t_us = str(values.engine), _time_us(values, mapping.time_unit)
    messages = _frames(mapping, values, engine, t_us) if values.samples is not None else []
    if not messages or values.teeth is not None or None not in (values.load, values.rpm):
        t_us = messages[0].t_us if messages and values.teeth is None else t_us
        edges = {"teeth_s": values.teeth, "cam_s": values.cam}
        messages.append(make_crank(engine, t_us, rpm=values.rpm, load=values.load, **edges))
    return messages


def _time_us(values: _Values, unit: str | None) -> int:
    try:
        if isinstance(values.t, str) and ":" in values.t:
            return to_microseconds(datetime.fromisoformat(values.t)) + round(values.t_ns / 1000)
        stamp = float(values.t)
        return round(stamp * SECONDS[unit or unix_unit(stamp)] * SECOND + values.t_ns / 1000)
    except (ValueError, OverflowError):
        raise InputError("`t` is neither a Unix time nor a date like 2026-03-01T08:00:00Z") from None


def _frames(mapping: Mapping, values: _Values, engine: str, t_us: int) -> list[Message]:
    rate_hz = values.rate or (float(f"{1 / values.interval:.12g}") if values.interval else 0.0)
    columns = _columns(mapping, values.samples)
    if mapping.stamped == "last" and 1 < rate_hz < math.inf:
        t_us -= round((columns.shape[1] - 1) * SECOND / rate_hz)
    prefix = "" if values.channel is None else f"{values.channel}."
    names = [prefix + axis for axis in mapping.axes] or [str(values.channel)]
    scale = values.scale * metres_per_s2(values.unit[:20])
    return [
        make_frame(
            engine, name, t_us, rate_hz, column, scale=scale, index=values.index, rpm=values.rpm,
            window_s=values.window,
        )
        for name, column in zip(names, columns, strict=True)
    ]  # fmt: skip


def _columns(mapping: Mapping, samples: Any) -> np.ndarray:
    """The samples, with a row for each axis."""
    count, packed = len(mapping.axes) or 1, isinstance(samples, str | bytes)
    if packed and not mapping.dtype:
        raise InputError("the samples come as bytes or base64, so the mapping needs `dtype`")
    try:
        if packed:
            raw = base64.b64decode(samples, validate=True) if isinstance(samples, str) else samples
            array = np.frombuffer(raw, np.dtype(mapping.dtype).newbyteorder(mapping.byte_order))
        else:
            array = np.array(samples, np.float64)
        if array.shape[1:] in ((), (count,)) and array.ndim:
            return array.reshape(-1, count).T
    except (ValueError, TypeError, OverflowError):
        pass
    kind = f"whole {mapping.dtype} values" if packed else "a list of numbers"
    raise InputError(f"the samples are not {kind}" + (f", in groups of {count} axes" if count > 1 else ""))
