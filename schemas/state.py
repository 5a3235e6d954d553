"""MessagePack for Structs that hold numpy arrays: checkpoints and model files. No pickle."""

from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


def _pack_array(array: Any) -> tuple[str, tuple[int, ...], bytes]:
    if not isinstance(array, np.ndarray):
        raise NotImplementedError(f"state can't hold a {type(array).__name__}")
    return array.dtype.str, array.shape, array.tobytes()


def _unpack_array(_: type, packed: Any) -> np.ndarray:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()


def pack(state: Any) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_pack_array)


def unpack(data: bytes | memoryview, kind: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_unpack_array)
