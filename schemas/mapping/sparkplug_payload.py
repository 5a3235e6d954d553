"""The parts of a Sparkplug B payload that we read, as Protocol Buffers (Sparkplug 3.0, section 6.4)."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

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
