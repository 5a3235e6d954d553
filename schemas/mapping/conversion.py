"""From the fields that a mapping found to checked messages."""

import math
from datetime import datetime
from typing import Annotated, Any

import msgspec

from ...common.errors import InputError
from .. import limits
from ..builders import make_context, make_crank, make_frame
from ..config.mapping import CONTROLLER_ONLY, MAPS, READINGS, Mapping
from ..readings import is_raw_code, to_reading, to_readings
from ..signals import SECOND, Frame, Message
from ..times import from_unix, to_microseconds
from .fields import Fields, sibling_fields
from .memory import Memory
from .samples import samples_by_axis
from .timing import Position, place_by_arrival, place_fragment


class _Fields(msgspec.Struct, gc=False):
    """All but the controller's readings, of which a bad one must not cost the others."""

    engine: str | int
    t: int | float | str | None = None
    channel: str | int | None = None
    t_ns: float = 0
    samples: Any = None
    rate: float | None = None
    interval: float | None = None
    unit: str = "m/s2"
    scale: float = 1
    index: int | None = None
    window: float | None = None
    fragment: Annotated[int, msgspec.Meta(ge=-(2**32), le=2**32)] | None = None
    teeth: list[float] | None = None
    cam: list[float] | None = None


class _Backlog(msgspec.Struct, array_like=True):
    """Of an engine's frames with no `t`. The readings that come among them are as old as they are."""

    reached_us: int
    due_us: float


def to_messages(mapping: Mapping, found: Fields, arrival_us: int, memory: Memory) -> list[Message]:
    found = found | sibling_fields(mapping, found, memory)
    fields = _typed_fields(mapping, found)
    readings = {field: _reading(mapping, field, found[field]) for field in READINGS if field in found}
    engine, t_us = str(fields.engine), arrival_us if fields.t is None else _time_us(fields, mapping.time_unit)
    rpm, load, messages = readings.get("rpm"), readings.get("load"), list[Message]()
    if fields.samples is not None:
        messages += _frames(mapping, fields, t_us, rpm, memory)
    elif fields.t is None and (backlog := memory.load(f"backlog\n{engine}", _Backlog)):
        t_us = backlog.reached_us if arrival_us < backlog.due_us else t_us
    if fields.teeth is not None:
        messages.append(make_crank(engine, t_us, rpm=rpm, load=load, teeth_s=fields.teeth, cam_s=fields.cam))
    elif messages:
        t_us = messages[0].t_us
    if readings.keys() & CONTROLLER_ONLY:
        messages.append(make_context(engine, t_us, **readings))
    elif fields.teeth is None and (load is not None or (rpm is not None and not messages)):
        messages.append(make_crank(engine, t_us, rpm=rpm, load=load))
    if not messages:
        raise InputError("the payload has none of the readings that the mapping takes")
    return messages


def _typed_fields(mapping: Mapping, found: Fields) -> _Fields:
    if isinstance(found.get("t"), datetime):  # MessagePack has a type for it
        found = found | {"t": found["t"].isoformat()}
    try:
        fields = msgspec.convert(found, _Fields, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    for field in mapping.factors.keys() | mapping.offsets.keys():
        if isinstance(value := getattr(fields, field, None), list):
            setattr(fields, field, [_scaled(mapping, field, item) for item in value])
        elif value is not None:
            setattr(fields, field, _scaled(mapping, field, value))
    return fields


def _scaled(mapping: Mapping, field: Any, value: float, name: str = "") -> float:
    factor, offset = mapping.factors.get(field, 1), mapping.offsets.get(field, 0)
    value *= factor.get(name, 1) if isinstance(factor, dict) else factor
    return value + (offset.get(name, 0) if isinstance(offset, dict) else offset)


def _reading(mapping: Mapping, field: str, value: Any) -> Any:
    def scaled(number: float, name: str = "") -> float:
        is_code = is_raw_code(number) or number in mapping.not_available
        return math.nan if is_code else _scaled(mapping, field, number, name)

    if field in MAPS:
        return {name: scaled(number, name) for name, number in to_readings(value).items()}
    return scaled(to_reading(value))


def _time_us(fields: _Fields, unit: str | None) -> int:
    try:
        if isinstance(fields.t, str) and ":" in fields.t:
            t_us = to_microseconds(datetime.fromisoformat(fields.t))
        else:
            t_us = from_unix(float(fields.t), unit)  # pyright: ignore[reportArgumentType]
        return t_us + round(fields.t_ns / 1000)
    except (ValueError, OverflowError):
        raise InputError("`t` is neither a Unix time nor a date like 2026-03-01T08:00:00Z") from None


def _frames(mapping: Mapping, fields: _Fields, t_us: int, rpm: float | None, memory: Memory) -> list[Frame]:
    rate_hz = fields.rate or (float(f"{1 / fields.interval:.12g}") if fields.interval else 0.0)
    rows = samples_by_axis(mapping, fields.samples)
    if mapping.stamped == "last" and fields.t is not None and 1 < rate_hz < math.inf:
        t_us -= round((rows.shape[1] - 1) * SECOND / rate_hz)
    frames = [
        make_frame(
            str(fields.engine), name, t_us, rate_hz, samples, unit=fields.unit, scale=fields.scale,
            index=fields.index, rpm=rpm, window_s=fields.window,
        )
        for name, samples in zip(mapping.channel_names(fields.channel), rows, strict=True)
    ]  # fmt: skip
    if fields.t is not None and fields.fragment is None:
        return frames
    position = _position(fields, frames[0], memory)
    # A backlog is dated out of its order, which its counter would make look like a clock that was set back.
    index = None if position.room and position.room.has_backlog else frames[0].index
    dated = {"t_us": round(position.start_us), "index": index, "is_backlog": bool(position.live_us)}
    return [msgspec.structs.replace(frame, **dated) for frame in frames]


def _position(fields: _Fields, frame: Frame, memory: Memory) -> Position:
    key = f"position\n{frame.engine}\n{frame.channel}"
    duration_us = len(frame.samples) * SECOND / frame.rate_hz
    last = memory.load(key, Position)
    if fields.fragment is None:
        position = place_by_arrival(last, frame.t_us, duration_us)
    else:
        position = place_fragment(last, round(fields.fragment), frame.t_us, duration_us, fields.t is not None)
    if not 0 <= position.start_us < limits.MAX_TIME_S * SECOND:
        raise InputError("`fragment` puts the samples outside the years 1970 to 2200")
    memory.save(key, position)
    if position.room and position.live_us:
        memory.save(f"backlog\n{frame.engine}", _Backlog(round(position.end_us), position.room.due_us))
    return position
