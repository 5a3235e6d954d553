"""Sparkplug B payloads, written byte by byte so that they don't rest on the product's own schema."""

import struct

import numpy as np

TYPES = {"int16": 2, "int32": 3, "float": 9, "string": 12, "dataset": 16, "bytes": 17, "template": 19}
TYPES |= {"int16s": 23, "floats": 30}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if value is None:
        return b""
    if isinstance(value, int):
        return varint(number << 3) + varint(value % 2**32 if value < 0 else value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def value_field(kind, value):
    if value is None:
        return field(7, True)
    if kind in ("floats", "int16s"):
        return field(16, np.array(value, "<f4" if kind == "floats" else "<i2").tobytes())
    if kind == "template":
        return field(18, b"".join(field(2, member) for member in value))
    if kind == "dataset":
        columns = b"".join(field(2, name) + field(3, TYPES["float"]) for name in value)
        rows = (
            b"".join(field(1, field(3, cell)) for cell in row) for row in zip(*value.values(), strict=True)
        )
        return field(17, columns + b"".join(field(4, row) for row in rows))
    return field({"float": 12, "string": 15, "bytes": 16}.get(kind, 10), value)


def metric(kind, value, name=None, alias=None, time_ms=None, historical=None):
    """With no name it has no data type either, as in a data message that uses aliases."""
    head = field(1, name) + field(2, alias) + field(3, time_ms) + field(4, TYPES[kind] if name else None)
    return head + field(5, historical) + value_field(kind, value)


def payload(time_ms, *metrics):
    return field(1, time_ms) + b"".join(field(2, one) for one in metrics) + field(3, 1)
