"""What reading our own payloads and those of other gateways have in common."""

import re
import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np

from ..common.errors import InputError
from . import limits
from .signals import Array

_MSGPACK_MAP = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_HEX = re.compile(r"(?=[A-Fa-f]*[0-9])[0-9A-Fa-f]{32,}")


def check_size(payload: bytes) -> None:
    if len(payload) > limits.MAX_PAYLOAD_BYTES:
        raise InputError(f"the payload is over the limit of {limits.MAX_PAYLOAD_BYTES >> 20} MiB")


def is_msgpack(payload: bytes) -> bool:
    return payload[0] in _MSGPACK_MAP if payload else False


@cache
def _decoders(kind: Any) -> tuple[Callable[[bytes], Any], Callable[[bytes], Any]]:
    return msgspec.json.Decoder(kind).decode, msgspec.msgpack.Decoder(kind).decode


def parse(payload: bytes, kind: Any = Any) -> Any:
    """JSON or MessagePack, whichever `payload` is, as a `kind`."""
    check_size(payload)
    try:
        return _decoders(kind)[is_msgpack(payload)](payload)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if not is_msgpack(payload) and (b"NaN" in payload or b"Infinity" in payload):
            raise InputError("JSON has no NaN or Infinity: send null for such a sample") from None
        raise InputError(f"not a whole JSON object or MessagePack map: {error}") from None
    except RecursionError:
        raise InputError("the payload is nested too deeply") from None


@cache
def _number_reader() -> Callable[[bytes | memoryview], Array | None]:
    from .json_numbers import read_numbers  # numba is slow to import, and a publisher has no use for it

    return read_numbers


def read_list(text: str) -> Array | None:
    """Numbers between commas, if they are written as in JSON."""
    return _number_reader()(b"[%b]" % text.encode())


def split_off_numbers(payload: bytes) -> tuple[bytes, Array] | None:
    """JSON with its only array emptied, and that array's numbers. This is several times quicker to read.

    The brackets may have been within a string, so the caller must find the empty array where it expects it.
    """
    if is_msgpack(payload) or (first := payload.find(b"[")) <= 0 or payload.find(b"[", first + 1) >= 0:
        return None
    check_size(payload)
    end = payload.find(b"]", first) + 1
    numbers = _number_reader()(memoryview(payload)[first:end])
    return None if numbers is None else (payload[:first] + b"[]" + payload[end:], numbers)


def to_floats(numbers: Sequence[Any]) -> Array:
    try:
        return np.frombuffer(bytearray(struct.pack(f"{len(numbers)}d", *numbers)))  # twice as fast as numpy
    except struct.error:  # such as null, which becomes NaN
        return np.array(numbers, np.float64)


def looks_like_hex(text: str) -> bool:
    """Hex is valid base64 too. Base64 of a signal has only its characters when flat, and then no digit."""
    return bool(_HEX.fullmatch(text))
