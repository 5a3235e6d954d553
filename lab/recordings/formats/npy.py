"""NumPy's files. They are read in pieces, which numpy.load can't do within an NPZ file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from ....common.errors import InputError
from ..series import BLOCK, Series, times_as_seconds
from .arrays import Variable, series_of


def read_npy(path: Path) -> list[Series]:
    return series_of(list(_in_npy(path, None)))


def read_npz(path: Path) -> list[Series]:
    with ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
    return series_of([variable for member in members for variable in _in_npy(path, member)])


@contextmanager
def _open_npy(path: Path, member: str | None) -> Iterator[tuple[IO[bytes], tuple[int, ...], bool, np.dtype]]:
    """The file at its first number, the shape, whether the order is Fortran's, and the type."""
    with ExitStack() as stack:
        file = stack.enter_context(ZipFile(path)).open(member) if member else path.open("rb")
        is_version_1 = npy.read_magic(stack.enter_context(file)) == (1, 0)
        yield file, *(npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0)(file)


def _in_npy(path: Path, member: str | None) -> Iterator[Variable]:
    """The array, or each field of an array of records."""
    with _open_npy(path, member) as (file, shape, _, dtype):
        if dtype.hasobject:
            return
        if not member and path.stat().st_size < file.tell() + prod(shape) * dtype.itemsize:
            raise InputError("the file is cut short: copy it again")
    for field in dtype.names or [None]:
        if (kind := (dtype[field] if field else dtype).kind) in "biufmM":
            name = ".".join(filter(None, [(member or "").removesuffix(".npy"), field]))
            yield Variable(
                name, shape, partial(_npy_blocks, path, member, field), "s" if kind in "mM" else None
            )


def _npy_blocks(
    path: Path, member: str | None, field: str | None, axis: int, column: int
) -> Iterator[np.ndarray]:
    with _open_npy(path, member) as (file, shape, is_fortran, dtype):
        length = shape[axis] if shape else 1
        stride = prod(shape[:axis] if is_fortran else shape[axis + 1 :])  # over 1 where columns take turns
        file.seek(column // stride * length * dtype.itemsize, os.SEEK_CUR)
        for start in range(0, length, step := BLOCK // stride):
            rows = min(step, length - start)
            cells = np.frombuffer(file.read(rows * stride * dtype.itemsize), dtype)
            cells = cells.reshape(rows, stride)[:, column % stride]
            yield times_as_seconds(cells[field] if field else cells).copy()
