"""Sparkplug B. A birth message names a device's metrics, and data messages then hold those that changed."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np
from google.protobuf.message import DecodeError

from ...common.errors import InputError
from .. import limits
from ..config.mapping import READINGS, Mapping
from ..paths import ABSENT
from .fields import Fields, document_fields, find_field
from .memory import Memory
from .sparkplug_payload import Payload

# By the number of the data type. Signed numbers travel as unsigned ones.
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_ARRAYS = dict(enumerate(["<i1", "<i2", "<i4", "<i8", "<u1", "<u2", "<u4", "<u8", "<f4", "<f8"], 22))
_BOOLEAN = 11
_VALUE_FIELDS = ("int", "long", "float", "double", "boolean", "string", "bytes", "dataset")
_NEVER_HELD = ("t", "samples", "index", "teeth", "cam")
_SAME_TIME_MS = 1000
_MAX_HELD_LENGTH = 256


class MissedBirth(InputError):
    def __init__(self, problem: object = "its metrics can't be read") -> None:
        super().__init__(f"this Sparkplug device's birth message has not come, and {problem}")


class Metric(msgspec.Struct):
    name: str
    value: Any
    time_ms: int
    is_historical: bool


class Device(msgspec.Struct, array_like=True):
    has_birth: bool = False
    names: dict[int, str] = {}  # by alias
    types: dict[str, int] = {}
    held: dict[str, Any] = {}  # the latest value of each metric, or None for a waveform


class Update(msgspec.Struct):
    """A device's metrics at one time."""

    time_ms: int
    changed: dict[str, Any]
    current: dict[str, Any]  # the changed ones and all others
    is_historical: bool
    has_birth: bool


def with_type(topic: str, suffix: str) -> str:
    """The same device's topic for BIRTH or DATA."""
    namespace, group, kind, rest = topic.split("/", 3)
    return f"{namespace}/{group}/{kind[0]}{suffix}/{rest}"


def rebirth_request(topic: str, now_us: int) -> tuple[str, bytes]:
    """The topic and payload that ask a node to send its birth messages again."""
    namespace, group, _, node, *_ = topic.split("/")
    metric = {"name": "Node Control/Rebirth", "datatype": _BOOLEAN, "boolean": True}
    payload = Payload(timestamp=now_us // 1000, metrics=[metric])
    return f"{namespace}/{group}/NCMD/{node}", payload.SerializeToString()


def metric_names(payload: bytes) -> list[str]:
    return list(dict.fromkeys(_text(metric.name) for metric in _parse(payload).metrics if metric.name))


def read_updates(topic: str, payload: bytes, memory: Memory) -> list[Update]:
    """The content of a birth or data message. One that was stored and forwarded may hold several times."""
    message, key, is_birth = _parse(payload), with_type(topic, "DATA"), topic == with_type(topic, "BIRTH")
    device = Device(has_birth=True) if is_birth else memory.load(key, Device) or Device()
    metrics = list(_metrics(message.metrics, device, message.timestamp))
    if is_birth:
        device.held = {metric.name: _held(metric.value) for metric in metrics}
        updates = [Update(message.timestamp, {}, device.held, False, True)]
    else:
        updates = []
        for group in _by_time(metrics):
            changed, is_historical = {one.name: one.value for one in group}, group[0].is_historical
            waveforms = [one for one in group if isinstance(one.value, list | bytes | dict)]
            time_ms = (waveforms or group)[-1].time_ms
            updates.append(Update(time_ms, changed, device.held | changed, is_historical, device.has_birth))
            if not is_historical:
                device.held |= {name: _held(value) for name, value in changed.items()}
    memory.save(key, device)
    return updates


def update_fields(mapping: Mapping, update: Update) -> Fields | None:
    """Rate, unit and readings hold until they change, and samples don't. None if nothing is new."""
    unchanged = {
        field
        for field in (_NEVER_HELD + READINGS if update.is_historical else _NEVER_HELD)
        if field in mapping.fields
        and find_field(mapping, field, update.changed) is ABSENT
        and find_field(mapping, field, update.current) is not ABSENT
    }
    try:
        found = document_fields(mapping, update.current, unchanged)
    except InputError as error:
        raise (error if update.has_birth else MissedBirth(error)) from None
    if unchanged and not found.keys() & {"samples", "teeth", *READINGS}:
        return None
    return ({"t": update.time_ms} if update.time_ms else {}) | found


def _parse(payload: bytes) -> Any:
    if len(payload) > limits.MAX_PAYLOAD_BYTES:
        raise InputError(f"the payload is over the limit of {limits.MAX_PAYLOAD_BYTES >> 20} MiB")
    try:
        return Payload.FromString(payload)
    except DecodeError:
        raise InputError("the payload is not Sparkplug B") from None


def _metrics(metrics: Iterable[Any], device: Device, time_ms: int, prefix: str = "") -> Iterator[Metric]:
    """Also notes aliases and types in `device`. A template's members are named TEMPLATE/MEMBER."""
    for metric in metrics:
        if metric.name:
            name = prefix + _text(metric.name)
            if metric.HasField("alias"):
                device.names[metric.alias] = name
        elif (name := device.names.get(metric.alias)) is None:
            raise MissedBirth
        if metric.datatype:
            device.types[name] = metric.datatype
        elif name not in device.types and not device.has_birth:
            raise MissedBirth
        if not metric.HasField("template"):
            value = _value(metric, device.types.get(name, 0))
            yield Metric(name, value, metric.timestamp or time_ms, metric.is_historical)
        elif not metric.template.is_definition:
            for member in _metrics(metric.template.metrics, device, metric.timestamp or time_ms, f"{name}/"):
                member.is_historical |= metric.is_historical
                yield member


def _value(holder: Any, datatype: int) -> Any:
    value = next((value for field, value in holder.ListFields() if field.name in _VALUE_FIELDS), None)
    if isinstance(value, int) and (bits := _SIGNED_BITS.get(datatype)):
        return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
    if isinstance(value, bytes) and (dtype := _ARRAYS.get(datatype)):
        if len(value) % np.dtype(dtype).itemsize:
            raise InputError("the bytes of a Sparkplug array are not a whole number of values")
        return np.frombuffer(value, dtype).tolist()
    if value is None or isinstance(value, int | float | str | bytes):
        return value
    rows = [list(map(_value, row.elements, value.types)) for row in value.rows]
    return {_text(name): [row[at] for row in rows if at < len(row)] for at, name in enumerate(value.columns)}


def _text(text: str | bytes) -> str:
    """Protocol Buffers gives bytes for a string that is not UTF-8."""
    return text if isinstance(text, str) else text.decode(errors="replace")


def _held(value: Any) -> Any:
    if isinstance(value, dict):
        return dict.fromkeys(value)
    is_long = isinstance(value, str | bytes | list) and len(value) > _MAX_HELD_LENGTH
    return None if is_long else value


def _by_time(metrics: list[Metric]) -> list[list[Metric]]:
    groups: list[dict[str, Metric]] = []
    first = None
    for metric in sorted(metrics, key=lambda metric: (not metric.is_historical, metric.time_ms)):
        if (
            first is None
            or metric.name in groups[-1]
            or metric.time_ms - first.time_ms >= _SAME_TIME_MS
            or metric.is_historical != first.is_historical
        ):
            first = metric
            groups.append({})
        groups[-1][metric.name] = metric
    return [list(group.values()) for group in groups]
