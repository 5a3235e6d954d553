"""MATLAB's files: version 5, and version 7.3, which is HDF5."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..file_cache import cached
from ..series import BLOCK, Series
from .arrays import Variable, series_of

_MATLAB_NUMBERS = re.compile(rb"double|single|u?int\d+|logical")  # text is stored as integers too


def read_mat(path: Path) -> list[Series]:
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] < 2:
        arrays = cached(path, _load_mat).items()
        return series_of([Variable(name, a.shape, partial(_mat_blocks, path, name)) for name, a in arrays])
    import h5py

    variables = []

    def visit(name: str, item: object) -> None:
        if not isinstance(item, h5py.Dataset) or name.startswith("#"):
            return
        if _is_real(item) and _MATLAB_NUMBERS.fullmatch(item.attrs.get("MATLAB_class", b"")):
            variables.append(Variable(name.replace("/", "."), item.shape, partial(_hdf_blocks, path, name)))

    with h5py.File(path) as file:
        file.visititems(visit)
    return series_of(variables)


def _is_real(array: object) -> bool:
    return getattr(array, "dtype", np.dtype(object)).kind in "biuf"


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
    place: list[Any] = [column if size > 1 else 0 for size in array.shape]
    for start in range(0, array.shape[axis], BLOCK):
        place[axis] = slice(start, start + BLOCK)
        yield array[tuple(place)]
