"""Files of named arrays: NPY, NPZ and MAT."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from ....common.error_text import listing
from ....common.errors import InputError
from ..file_cache import cached
from ..series import BLOCK, INTERVAL_NAME, RATE_NAME, NoVibrationError, Series, rate_from, split_unit

_MATLAB_NUMBERS = re.compile(rb"double|single|u?int\d+|logical")  # text is stored as integers too
_SHORTEST = 33  # a shorter array is a setting, and a wider one is not a set of channels
_SLOWEST_HZ = 100  # a lower "rate" beside another is the speed of a shaft


@dataclass(frozen=True)
class Variable:
    name: str  # within a struct, `struct.field`
    shape: tuple[int, ...]
    blocks: Callable[[int, int], Iterator[np.ndarray]]  # the numbers along an axis, in one of its columns


def read_npy(path: Path) -> list[Series]:
    return _series(list(_in_npy(path, None)))


def read_npz(path: Path) -> list[Series]:
    with ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
    return _series([variable for member in members for variable in _in_npy(path, member)])


def read_mat(path: Path) -> list[Series]:
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] < 2:
        arrays = cached(path, _load_mat).items()
        return _series([Variable(name, a.shape, partial(_mat_blocks, path, name)) for name, a in arrays])
    import h5py

    variables = []

    def visit(name: str, item: object) -> None:
        if not isinstance(item, h5py.Dataset) or name.startswith("#"):
            return
        if _is_real(item) and _MATLAB_NUMBERS.fullmatch(item.attrs.get("MATLAB_class", b"")):
            variables.append(Variable(name.replace("/", "."), item.shape, partial(_hdf_blocks, path, name)))

    with h5py.File(path) as file:
        file.visititems(visit)
    return _series(variables)


def _is_real(array: object) -> bool:
    return getattr(array, "dtype", np.dtype(object)).kind in "biuf"


@contextmanager
def _open_npy(path: Path, member: str | None) -> Iterator[tuple[IO[bytes], tuple[int, ...], bool, np.dtype]]:
    """The file at its first number, the shape, whether the order is Fortran's, and the type."""
    with ExitStack() as stack:
        file = stack.enter_context(ZipFile(path)).open(member) if member else path.open("rb")
        is_version_1 = npy.read_magic(stack.enter_context(file)) == (1, 0)
        yield file, *(npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0)(file)


def _in_npy(path: Path, member: str | None) -> Iterator[Variable]:
    with _open_npy(path, member) as (file, shape, _, dtype):
        if dtype.kind in "biuf":
            if not member and path.stat().st_size < file.tell() + prod(shape) * dtype.itemsize:
                raise InputError("the file is cut short: copy it again")
            yield Variable((member or "").removesuffix(".npy"), shape, partial(_npy_blocks, path, member))


def _npy_blocks(path: Path, member: str | None, axis: int, column: int) -> Iterator[np.ndarray]:
    with _open_npy(path, member) as (file, shape, is_fortran, dtype):
        length = shape[axis] if shape else 1
        stride = prod(shape[:axis] if is_fortran else shape[axis + 1 :])  # over 1 where columns take turns
        file.seek(column // stride * length * dtype.itemsize, os.SEEK_CUR)
        for start in range(0, length, BLOCK):
            rows = min(BLOCK, length - start)
            numbers = np.frombuffer(file.read(rows * stride * dtype.itemsize), dtype)
            yield numbers.reshape(rows, stride)[:, column % stride]


def _load_mat(path: Path) -> dict[str, np.ndarray]:
    from scipy.io import loadmat

    return dict(_fields("", loadmat(path, simplify_cells=True)))


def _fields(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        value = {str(number): item for number, item in enumerate(value, 1)}
    if isinstance(value, dict):
        for field, item in value.items():
            if not field.startswith("__"):
                yield from _fields(f"{name}.{field}" if name else field, item)
    elif _is_real(array := np.atleast_1d(np.asarray(value))):
        yield name, array


def _mat_blocks(path: Path, name: str, axis: int, column: int) -> Iterator[np.ndarray]:
    return _column(cached(path, _load_mat)[name], axis, column)


def _hdf_blocks(path: Path, name: str, axis: int, column: int) -> Iterator[np.ndarray]:
    import h5py

    with h5py.File(path) as file:
        yield from _column(file[name], axis, column)


def _column(array: Any, axis: int, column: int) -> Iterator[np.ndarray]:
    for start in range(0, array.shape[axis], BLOCK):
        piece = array[(slice(None),) * axis + (slice(start, start + BLOCK),)]
        yield np.moveaxis(piece, axis, 0).reshape(piece.shape[axis], -1)[:, column]


def _series(variables: list[Variable]) -> list[Series]:
    scalars = {v.name: float(next(v.blocks(0, 0))[0]) for v in variables if prod(v.shape) == 1 and v.name}
    found = []
    for variable in variables:
        *across, length = sorted(size for size in variable.shape if size != 1) or [1]
        width = across[0] if across else 1
        if length < _SHORTEST:
            continue
        group, unit = variable.name[: variable.name.rfind(".") + 1], split_unit(variable.name)[1]
        if len(across) > 1 or width >= _SHORTEST:
            name = variable.name or "the array"
            why = f"{name} has the shape {variable.shape}: save one unbroken signal, as (samples, channels)"
            found.append(Series(name, 0, partial(iter, []), unit, signal=True, unusable=why))
            continue
        rates, speeds = _rates(scalars, group), set(_named(scalars, group, r".*rpm").values())
        for column in range(width):
            suffix = f"{column + 1}" if width > 1 or not variable.name else ""
            series = Series(
                ".".join(filter(None, [variable.name, suffix])),
                length,
                partial(variable.blocks, variable.shape.index(length), column),
                unit,
                min(rates.values()) if len(set(rates.values())) == 1 else None,
                possible_rates=tuple(f"{name} = {rate:g}" for name, rate in rates.items()),
                rpm=min(speeds) if len(speeds) == 1 else None,
                numbered=not variable.name,
                group=group,
            )
            found.append(series)
    if not found:
        shapes = [f"{v.name or 'array'} {v.shape}" for v in sorted(variables, key=lambda v: -prod(v.shape))]
        raise NoVibrationError(
            f"it holds no signal, which is an array of real numbers at least {_SHORTEST} long"
            + (f". The largest are {listing(shapes[:3])}" if shapes else "")
        )
    return found


def _rates(scalars: dict[str, float], group: str) -> dict[str, float]:
    """The variables that could state the rate, with the rate in Hz."""
    rates = _named(scalars, group, rf"({RATE_NAME})(_hz)?")
    steps = {} if rates else _named(scalars, group, INTERVAL_NAME)
    rates |= {name: rate for name, step in steps.items() if (rate := rate_from(step))}
    return {name: rate for name, rate in rates.items() if rate >= _SLOWEST_HZ} or rates


def _named(scalars: dict[str, float], group: str, pattern: str) -> dict[str, float]:
    """The values with such a name in the same struct, or else anywhere."""
    named = {
        name: value for name, value in scalars.items() if re.fullmatch(pattern, name.split(".")[-1], re.I)
    }
    return {name: value for name, value in named.items() if name[: name.rfind(".") + 1] == group} or named
