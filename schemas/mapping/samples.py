"""Samples as gateways send them: a list, a map by number, numbers in text, or bytes in some encoding."""

import base64
from contextlib import suppress
from typing import Any

import numpy as np

from ...common.errors import InputError
from ..config.mapping import Mapping
from ..paths import as_list
from ..payloads import looks_like_hex, read_list, to_floats


def samples_by_axis(mapping: Mapping, samples: Any) -> np.ndarray:
    """The samples, with a row for each axis."""
    if mapping.header == () and _is_text(mapping, samples):
        samples = samples.decode("latin-1").strip()
    count = len(mapping.axes) or 1
    is_packed = bool(mapping.encoding or (mapping.dtype and isinstance(samples, str | bytes)))
    is_hex = isinstance(samples, str) and not mapping.encoding and looks_like_hex(samples)
    if is_hex and is_packed:
        raise InputError('the samples look like hex: add encoding = "hex" to the mapping, or else "base64"')
    if not is_packed and (is_hex or isinstance(samples, bytes)):
        raise InputError("the samples come as bytes or hex, so the mapping needs `dtype`")
    with suppress(ValueError, TypeError, OverflowError):
        if is_packed:
            array = _unpack(mapping, samples)
        elif isinstance(samples, str):
            array = _parse_text(samples)
        elif isinstance(samples := as_list(samples), list):
            array = to_floats(samples)
        else:
            array = np.asarray(samples)
        if array.shape[1:] in ((), (count,)) and array.ndim:
            return array.reshape(-1, count).T
    kind = f"whole {mapping.dtype} values" if is_packed else "a list of numbers"
    groups = f", in groups of {count} axes" if count > 1 else ""
    hint = ": base64 or hex needs `dtype`" if isinstance(samples, str) and not is_packed else ""
    hint = f", with the encoding {mapping.encoding!r}" if mapping.encoding else hint
    raise InputError(f"the samples are not {kind}{groups}{hint}")


def _is_text(mapping: Mapping, payload: bytes) -> bool:
    """Whether a whole payload is hex or base64. A quiet signal of 8 bits could look like hex by chance."""
    is_wide = mapping.dtype not in ("int8", "uint8")
    return bool(mapping.encoding) or (is_wide and looks_like_hex(payload[:96].decode("latin-1")))


def _unpack(mapping: Mapping, samples: Any) -> np.ndarray:
    if isinstance(samples, list):
        samples = bytes(samples) if mapping.encoding == "byte_list" else " ".join(samples)
    if isinstance(samples, str) and mapping.encoding == "hex":
        samples = bytes.fromhex(samples.replace("0x", " ").replace(",", " ").replace(":", " "))
    elif isinstance(samples, str):
        samples = base64.b64decode(samples, validate=True)
    return np.frombuffer(samples, np.dtype(mapping.dtype).newbyteorder(mapping.byte_order))


def _parse_text(text: str) -> np.ndarray:
    """Semicolons or line ends separate rows, and commas or else spaces separate the numbers of a row."""
    text = text.strip("[], ;\t\r\n").replace(";", "\n")
    separators = [separator for separator in ",\n" if separator in text] or [" "]
    if len(separators) == 1 and (numbers := read_list(text.replace(separators[0], ","))) is not None:
        return numbers
    if not (rows := text.splitlines()):
        return np.empty(0)
    array = np.loadtxt(rows, delimiter="," if "," in text else None, comments=None, ndmin=2)
    return array.ravel() if 1 in array.shape else array
