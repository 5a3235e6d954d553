"""The parts of a Sparkplug B payload that we read, as Protocol Buffers (Sparkplug 3.0, section 6.4)."""

from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from ...common.errors import InputError
from ..payloads import check_size

# By the number of the data type. Signed numbers travel as unsigned ones.
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_ARRAYS = dict(enumerate(["<i1", "<i2", "<i4", "<i8", "<u1", "<u2", "<u4", "<u8", "<f4", "<f8"], 22))
_VALUE_FIELDS = ("int", "long", "float", "double", "boolean", "string", "bytes", "dataset")
_VALUES = ["uint32 int", "uint64 long", "float float", "double double", "bool boolean", "string string"]
# Each field is "TYPE NAME" under its number. A star marks one that repeats.
_MESSAGES = {
    "Payload": {1: "uint64 timestamp", 2: "*Metric metrics"},
    "Metric": {
        1: "string name",
        2: "uint64 alias",
        3: "uint64 timestamp",
        4: "uint32 datatype",
        5: "bool is_historical",
        **dict(enumerate([*_VALUES, "bytes bytes", "DataSet dataset", "Template template"], 10)),
    },
    "Template": {2: "*Metric metrics", 5: "bool is_definition"},
    "DataSet": {2: "*string columns", 3: "*uint32 types", 4: "*Row rows"},
    "Row": {1: "*Cell elements"},
    "Cell": dict(enumerate(_VALUES, 1)),
}


def _payload_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in fields.items():
            kind, name = declaration.removeprefix("*").split()
            label = "LABEL_REPEATED" if declaration.startswith("*") else "LABEL_OPTIONAL"
            of_type = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=name, number=number, label=label, **of_type)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()


def metric_names(payload: bytes) -> list[str]:
    return list(dict.fromkeys(text_of(metric.name) for metric in parse(payload).metrics if metric.name))


def parse(payload: bytes) -> Any:
    check_size(payload)
    try:
        return Payload.FromString(payload)
    except DecodeError:
        raise InputError("the payload is not Sparkplug B") from None


def value_of(holder: Any, datatype: int, *, as_array: bool = False) -> Any:
    value = next((value for field, value in holder.ListFields() if field.name in _VALUE_FIELDS), None)
    if isinstance(value, int) and (bits := _SIGNED_BITS.get(datatype)):
        return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
    if isinstance(value, bytes) and (dtype := _ARRAYS.get(datatype)):
        if len(value) % np.dtype(dtype).itemsize:
            raise InputError("the bytes of a Sparkplug array are not a whole number of values")
        array = np.frombuffer(value, dtype)
        return array if as_array else array.tolist()
    if value is None or isinstance(value, int | float | str | bytes):
        return value
    rows = [list(map(value_of, row.elements, value.types)) for row in value.rows]
    columns = {text_of(name): [] for name in value.columns}
    return columns | dict(zip(columns, map(list, zip(*rows, strict=False)), strict=False))


def text_of(text: str | bytes) -> str:
    """Protocol Buffers gives bytes for a string that is not UTF-8."""
    return text if isinstance(text, str) else str(text, errors="replace")
