"""How this folder's loops are compiled."""

import numba

# Sums may be reordered, or they would not vectorise. NaN and infinity keep their meaning.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
