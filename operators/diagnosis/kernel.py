"""How this folder's loops are compiled."""

from functools import partial

import numba
import numpy as np

# Sums may be reordered, or they would not vectorise. NaN and infinity keep their meaning.
_compile = partial(numba.njit, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
kernel = _compile(cache=True)
inlined = _compile(forceinline=True)  # a step of a kernel. A call would count references to each array.


def aligned(table: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, from which vectors load twice as fast."""
    memory = np.empty(table.nbytes + 64, np.uint8)
    copy = np.ndarray(table.shape, table.dtype, memory, -memory.ctypes.data % 64)
    copy[:] = table
    return copy
