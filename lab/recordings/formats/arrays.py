"""Files of named arrays: NPY, NPZ and MAT."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ....common.error_text import listing
from ..series import BLOCK, INTERVAL_NAME, RATE_NAME, NoVibrationError, Series, rate_from, split_unit

_MATLAB_NUMBERS = re.compile(rb"double|single|u?int\d+|logical")  # text is stored as integers too
_SHORTEST = 33  # a shorter array is a setting, and a wider one is not a set of channels
_SLOWEST_HZ = 100  # a lower "rate" beside another is the speed of a shaft


@dataclass(frozen=True)
class Variable:
    name: str  # within a struct, `struct.field`
    shape: tuple[int, ...]
    slices: Callable[[int], Iterator[np.ndarray]]  # the array in pieces along an axis


def read_npy(path: Path) -> list[Series]:
    array = np.load(path, mmap_mode="r")
    return _series([Variable("", array.shape, partial(_npy_slices, path))] if _is_real(array) else [])


def read_npz(path: Path) -> list[Series]:
    with np.load(path) as arrays:
        return _series([_held(name, array) for name in arrays if _is_real(array := arrays[name])])


def read_mat(path: Path) -> list[Series]:
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] < 2:
        return _series(list(_fields("", matlab.loadmat(path, simplify_cells=True))))
    import h5py

    variables = []

    def visit(name: str, item: object) -> None:
        if not isinstance(item, h5py.Dataset) or name.startswith("#"):
            return
        if _is_real(item) and _MATLAB_NUMBERS.fullmatch(item.attrs.get("MATLAB_class", b"")):
            variables.append(Variable(name.replace("/", "."), item.shape, partial(_hdf_slices, path, name)))

    with h5py.File(path) as file:
        file.visititems(visit)
    return _series(variables)


def _is_real(array: object) -> bool:
    return getattr(array, "dtype", np.dtype(object)).kind in "biuf"


def _fields(name: str, value: object) -> Iterator[Variable]:
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        value = {str(number): item for number, item in enumerate(value, 1)}
    if isinstance(value, dict):
        for field, item in value.items():
            if not field.startswith("__"):
                yield from _fields(f"{name}.{field}" if name else field, item)
    elif _is_real(array := np.asarray(value)):
        yield _held(name, array)


def _held(name: str, array: np.ndarray) -> Variable:
    return Variable(name, array.shape, partial(_held_slices, np.atleast_1d(array)))


def _cuts(length: int, axis: int) -> Iterator[tuple[slice, ...]]:
    return ((slice(None),) * axis + (slice(start, start + BLOCK),) for start in range(0, length, BLOCK))


def _held_slices(array: np.ndarray, axis: int) -> Iterator[np.ndarray]:
    return (array[cut] for cut in _cuts(array.shape[axis], axis))


def _npy_slices(path: Path, axis: int) -> Iterator[np.ndarray]:
    # Mapped anew each time, or the pages already read would count as our memory.
    for cut in _cuts(np.load(path, mmap_mode="r").shape[axis], axis):
        yield np.array(np.load(path, mmap_mode="r")[cut])


def _hdf_slices(path: Path, name: str, axis: int) -> Iterator[np.ndarray]:
    import h5py

    with h5py.File(path) as file:
        yield from _held_slices(file[name], axis)  # pyright: ignore[reportArgumentType]


def _blocks(variable: Variable, axis: int, column: int) -> Iterator[np.ndarray]:
    for piece in variable.slices(axis):
        yield np.moveaxis(piece, axis, 0).reshape(piece.shape[axis], -1)[:, column]


def _series(variables: list[Variable]) -> list[Series]:
    scalars = {v.name: float(next(v.slices(0)).item()) for v in variables if np.prod(v.shape) == 1 and v.name}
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
                partial(_blocks, variable, variable.shape.index(length), column),
                unit,
                min(rates.values()) if len(set(rates.values())) == 1 else None,
                possible_rates=tuple(f"{name} = {rate:g}" for name, rate in rates.items()),
                rpm=min(speeds) if len(speeds) == 1 else None,
                numbered=not variable.name,
                group=group,
            )
            found.append(series)
    if not found:
        shapes = [
            f"{v.name or 'array'} {v.shape}" for v in sorted(variables, key=lambda v: -np.prod(v.shape))
        ]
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
