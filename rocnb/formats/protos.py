"""Protocol-buffer classes from a table of the few fields that rocnb uses, by their numbers in the format."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "int": _Field.TYPE_INT64,
    "uint": _Field.TYPE_UINT64,
    "double": _Field.TYPE_DOUBLE,
    "bytes": _Field.TYPE_BYTES,
    "string": _Field.TYPE_STRING,
}


def message_class(messages: Mapping[str, Mapping[str, tuple[int, str]]], name: str) -> Any:
    """`messages` gives each field's number and type, a scalar or another message. A star marks a list."""
    file = descriptor_pb2.FileDescriptorProto(name=f"{name}.proto", syntax="proto2")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for field, (number, spelled) in fields.items():
            kind = spelled.rstrip("*")
            message.field.add(
                name=field,
                number=number,
                label=_Field.LABEL_REPEATED if spelled.endswith("*") else _Field.LABEL_OPTIONAL,
                type=_SCALARS.get(kind, _Field.TYPE_MESSAGE),
                type_name=None if kind in _SCALARS else kind,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
