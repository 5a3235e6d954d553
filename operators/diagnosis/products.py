"""A matrix product in which a row's result is the same in any batch. That of BLAS is not."""

import numpy as np

from ...schemas.model import Matrix
from .kernel import kernel

_ROWS = 8  # of the inputs, which stay in the first-level cache while all weights pass


@kernel
def products(inputs: Matrix, weights: Matrix) -> Matrix:
    """Each input row times each row of weights. It reads as many of the first inputs as there are weights."""
    sums, last = np.empty((len(inputs), len(weights)), np.float32), len(weights) - 1
    for top in range(0, len(inputs), _ROWS):
        for a in range(0, len(weights), 4):  # four at a time share the input's loads
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            for i in range(top, min(top + _ROWS, len(inputs))):
                first = second = third = fourth = np.float32(0)
                for j in range(weights.shape[1]):
                    first += inputs[i, j] * weights[a, j]
                    second += inputs[i, j] * weights[b, j]
                    third += inputs[i, j] * weights[c, j]
                    fourth += inputs[i, j] * weights[d, j]
                sums[i, d], sums[i, c], sums[i, b], sums[i, a] = fourth, third, second, first
    return sums
