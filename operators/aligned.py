"""Arrays that start on a cache line, from which vectors load up to twice as fast."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

LINE = 64  # bytes


@register_jitable(forceinline=True)
def aligned_empty(size: int, dtype: Any) -> np.ndarray:
    memory = np.empty(size + LINE, dtype)
    return memory[-int(np.int64(memory.ctypes.data)) % LINE // memory.itemsize :][:size]


def aligned(table: np.ndarray) -> np.ndarray:
    copy = aligned_empty(table.size, table.dtype).reshape(table.shape)
    copy[:] = table
    return copy
