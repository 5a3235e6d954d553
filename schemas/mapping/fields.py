"""Finds the fields of a mapping in a payload, and in the latest payloads of its sibling topics."""

import struct
from collections.abc import Container
from contextlib import suppress
from typing import Any

from ...common.errors import InputError
from ..config.mapping import CONTROLLER_ONLY, READINGS, Mapping, Sibling
from ..paths import ABSENT, find
from ..payloads import check_size, parse, split_off_numbers
from ..topics import Source
from .memory import Memory

Fields = dict[str, Any]

_OPTIONAL = ("cam", *READINGS)  # without any other, samples could be misread
_LISTS = ("samples", "teeth", "cam", "exhaust_c")
_CODES = {"int8": "b", "int16": "h", "int32": "i", "int64": "q", "float32": "f", "float64": "d"}
_CODES |= {f"u{name}": code.upper() for name, code in _CODES.items() if name.startswith("int")}


def payload_fields(mapping: Mapping, payload: bytes, *, whole: bool = False) -> Fields:
    """`whole` says that the samples may be given as an array."""
    check_size(payload)
    if mapping.header is None:
        if mapping.topic.startswith("spBv1.0/") and payload.startswith(b"\x08"):  # the tag of its timestamp
            raise InputError('the payload is Sparkplug B: add format = "sparkplug" to the mapping')
        if whole and (apart := split_off_numbers(payload)):
            with suppress(InputError):  # the whole payload gives the right position in its error
                found = document_fields(mapping, parse(apart[0]))
                if [field for field, value in found.items() if value == []] == ["samples"]:
                    return found | {"samples": apart[1]}
        return document_fields(mapping, _document(mapping, payload))
    header = "<>"[mapping.byte_order == "big"] + "".join(_CODES[slot.type] for slot in mapping.header)
    size = struct.calcsize(header)
    if len(payload) < size:
        raise InputError(f"the payload is shorter than its header of {size} bytes")
    numbers = zip(mapping.header, struct.unpack_from(header, payload), strict=True)
    return {slot.field: number for slot, number in numbers if slot.field} | {"samples": payload[size:]}


def _document(mapping: Mapping, payload: bytes) -> Any:
    """Where the mapping takes the whole payload, it may be bare text, such as `N/A` or `0.1,-0.4`."""
    try:
        return parse(payload)
    except InputError:
        if set(mapping.paths) != {"$"}:
            raise
    return payload.decode(errors="replace").strip()


def document_fields(mapping: Mapping, document: Any, skipped: Container[str] = ()) -> Fields:
    found = {}
    for field, path in mapping.fields.items():
        if field in skipped:
            continue
        value = find_field(mapping, field, document)
        if field not in _OPTIONAL and (value is ABSENT or value is None):
            raise InputError(f"the payload has no `{path}`, which the mapping takes for `{field}`")
        if value is not ABSENT:
            found[field] = value
    return found


def find_field(mapping: Mapping, field: Any, document: Any) -> Any:
    path = mapping.fields[field]
    if isinstance(path, dict):
        named = {name: value for name in path if (value := find(document, path[name])) is not ABSENT}
        return named or ABSENT
    if field in _LISTS:
        return find(document, path, None)
    return find(document, path, -1 if field == "t" and mapping.stamped == "last" else 0)


def source_of_refused(mapping: Mapping, known: Fields, payload: bytes) -> Source | None:
    """As much of the engine and channel as the topic and a refused payload show."""
    others, given = mapping.fields.keys() - {"engine", "channel"}, {*mapping.own_fields, *mapping.siblings}
    if others != mapping.fields.keys():
        with suppress(InputError):
            known = known | document_fields(mapping, parse(payload), others)
    names = {field: str(value) for field, value in known.items() if isinstance(value, str | int)}
    if "engine" not in names:
        return None
    if "samples" not in given:
        is_crank = "teeth" in given or not given & CONTROLLER_ONLY
        return Source(names["engine"], "crank" if is_crank else "context")
    if "channel" in given and "channel" not in names:
        return Source(names["engine"], "accel")
    return Source(names["engine"], "accel", mapping.channel_names(names.get("channel"))[0])


def sibling_fields(mapping: Mapping, own: Fields, memory: Memory) -> Fields:
    found = {}
    for field, sibling in mapping.siblings.items():
        topic = sibling.topic.format_map(own)
        value = _sibling_value(memory.get(topic), sibling)
        if value is not ABSENT and value is not None:
            found[field] = value
        elif field not in _OPTIONAL:
            raise InputError(f"no `{field}` has come on {topic[:300]} yet: publish it there, retained")
    return found


def _sibling_value(payload: bytes | None, sibling: Sibling) -> Any:
    if payload is None:
        return ABSENT
    if sibling.path:
        return find(parse(payload), sibling.path)
    return payload.decode(errors="replace").strip().strip('"')
