"""Sparkplug B. A birth message names a device's metrics, and data messages then hold those that changed."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from ...common.errors import InputError
from ..config.mapping import READINGS, Mapping
from ..paths import ABSENT
from .fields import Fields, document_fields, find_field
from .memory import Memory
from .sparkplug_payload import Payload, parse, text_of, value_of

_BOOLEAN = 11  # the number of the data type
_NEVER_HELD = ("t", "samples", "index", "teeth", "cam")
_MAX_VALUES = 2_000_000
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


def read_updates(topic: str, payload: bytes, memory: Memory, whole: Container[str]) -> list[Update]:
    """The content of a birth or data message. One that was stored and forwarded may hold several times.

    The numbers of the metrics in `whole` stay in arrays.
    """
    message, key, is_birth = parse(payload), with_type(topic, "DATA"), topic == with_type(topic, "BIRTH")
    device = Device(has_birth=True) if is_birth else memory.load(key, Device) or Device()
    metrics = list(_metrics(message.metrics, device, whole, message.timestamp))
    if is_birth:
        device.held = {metric.name: _held(metric.value) for metric in metrics}
        updates = [Update(message.timestamp, {}, device.held, is_historical=False, has_birth=True)]
    else:
        groups = _by_time(metrics)
        new_names = {metric.name for metric in metrics if metric.name not in device.held}
        if len(groups) * (len(device.held) + len(new_names)) > _MAX_VALUES:
            raise InputError(
                f"the payload's times multiplied by the device's metrics are over {_MAX_VALUES:,}"
            )
        updates = [_apply(group, device) for group in groups]
    memory.save(key, device)
    return updates


def fields_of(mapping: Mapping, updates: list[Update]) -> Iterator[Fields]:
    """Rate, unit and readings hold until they change, and samples don't."""
    for update in updates:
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
        if not unchanged or found.keys() & {"samples", "teeth", *READINGS}:
            yield ({"t": update.time_ms} if update.time_ms else {}) | found


def _apply(group: list[Metric], device: Device) -> Update:
    changed, is_historical = {metric.name: metric.value for metric in group}, group[0].is_historical
    waveforms = [metric for metric in group if isinstance(metric.value, list | bytes | dict | np.ndarray)]
    update = Update(
        (waveforms or group)[-1].time_ms, changed, device.held | changed, is_historical, device.has_birth
    )
    if not is_historical:
        device.held |= {name: _held(value) for name, value in changed.items()}
    return update


def _metrics(
    metrics: Iterable[Any], device: Device, whole: Container[str], time_ms: int, prefix: str = ""
) -> Iterator[Metric]:
    """Also notes aliases and types in `device`. A template's members are named TEMPLATE/MEMBER."""
    for metric in metrics:
        if metric.name:
            name = prefix + text_of(metric.name)
            if metric.HasField("alias"):
                device.names[metric.alias] = name
        elif (name := device.names.get(metric.alias)) is None:
            raise MissedBirth
        if metric.datatype:
            device.types[name] = metric.datatype
        elif name not in device.types and not device.has_birth:
            raise MissedBirth
        if not metric.HasField("template"):
            value = value_of(metric, device.types.get(name, 0), as_array=name in whole)
            yield Metric(name, value, metric.timestamp or time_ms, metric.is_historical)
        elif not metric.template.is_definition:
            members = metric.template.metrics
            for member in _metrics(members, device, whole, metric.timestamp or time_ms, f"{name}/"):
                member.is_historical |= metric.is_historical
                yield member


def _held(value: Any) -> Any:
    if isinstance(value, dict):
        return dict.fromkeys(value)
    is_long = isinstance(value, str | bytes | list) and len(value) > _MAX_HELD_LENGTH
    return None if is_long or isinstance(value, np.ndarray) else value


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
