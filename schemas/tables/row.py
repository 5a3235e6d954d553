"""A result table is a Row class. Its annotations give the Parquet schema."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from types import NoneType
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin, get_type_hints

import msgspec
import pyarrow as pa

from ..signals import Samples

FORMAT_VERSION = 1

Time = Annotated[int, pa.timestamp("us", "UTC")]
Float32 = Annotated[float, pa.float32()]
Floats = Annotated[Samples, pa.list_(pa.float32())]

_PLAIN = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


class Row(msgspec.Struct, gc=False):
    """One row of `table`. Its first `Time` column chooses the date partition."""

    table: ClassVar[str]


def _arrow_type(hint: Any) -> pa.DataType:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is None:
        return _PLAIN[hint]
    if origin is Annotated:
        return arguments[1]
    if origin is Literal:
        return pa.string()
    if origin is list:
        return pa.list_(_arrow_type(arguments[0]))
    (present,) = (argument for argument in arguments if argument is not NoneType)
    return _arrow_type(present)


@cache
def schema_of(kind: type[Row]) -> pa.Schema:
    hints = get_type_hints(kind, include_extras=True)
    columns = [(name, _arrow_type(hints[name])) for name in kind.__struct_fields__]
    return pa.schema(columns, metadata={"crankwatch.format": str(FORMAT_VERSION)})


def to_arrow(kind: type[Row], rows: Sequence[Row]) -> pa.Table:
    schema = schema_of(kind)
    if not rows:
        return schema.empty_table()
    cells, width = list(chain.from_iterable(map(msgspec.structs.astuple, rows))), len(schema)
    return pa.table([cells[column::width] for column in range(width)], schema=schema)
