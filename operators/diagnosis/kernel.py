"""How this folder's loops are compiled."""

from functools import partial

import numba

# Sums may be reordered, or they would not vectorise. NaN and infinity keep their meaning.
_compile = partial(numba.njit, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
kernel = _compile(cache=True)
inlined = _compile(forceinline=True)  # a step of a kernel. A call would count references to each array.
