"""The last digits of a measured value are noise, and take most of its bytes on the disk."""

import numpy as np

from ..signals import Samples

_FRACTION_BITS = 23  # of a float32


def rounded(values: Samples, bits: int) -> Samples:
    """With this many binary digits after the leading one."""
    dropped = _FRACTION_BITS - bits
    near = ((values.view(np.uint32) + np.uint32(1 << dropped - 1)) >> dropped << dropped).view(np.float32)
    return np.where(np.isfinite(values) & np.isfinite(near), near, values)
