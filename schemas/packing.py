"""MessagePack for Structs that hold numpy arrays: checkpoints and model files. No pickle."""

from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


class _PlainAssignment(msgspec.StructMeta):
    """msgspec checks each assignment for the garbage collector, which doubles its cost."""

    def __init__(cls, *arguments: Any, **options: Any) -> None:
        for name in "__setattr__", "__delattr__":
            setattr(cls, name, getattr(object, name))


class State(msgspec.Struct, array_like=True, gc=False, metaclass=_PlainAssignment):
    """The base of all that a checkpoint holds of an engine.

    Fields are stored by position, so their names are no part of the format. A new field goes last and has a
    default. Any other change needs a new version and a migration in storage/migrations.
    A state is a tree, so the garbage collector need not track it.
    """


def _pack_array(array: Any) -> tuple[str, tuple[int, ...], bytes]:
    if not isinstance(array, np.ndarray):
        raise NotImplementedError(f"state can't hold a {type(array).__name__}")
    return array.dtype.str, array.shape, array.tobytes()


def unpack_array(_: type, packed: Any) -> np.ndarray:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()


def pack(state: Any) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_pack_array)


def unpack(data: bytes | memoryview | msgspec.Raw, kind: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=kind, dec_hook=unpack_array)
