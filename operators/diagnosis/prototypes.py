"""How near a window lies to the windows that each class was trained on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...schemas.model import Matrix, Prototypes
from .kernel import kernel
from .products import products

_FAR = np.float32(1e12)


class Nearness(NamedTuple):
    margins: Matrix  # (windows, classes): log likelihood over that of the likeliest other class
    distances: Matrix  # (windows, 2): mean square from the nearest prototype, along the axes and overall


def nearness(prototypes: Prototypes, levels: Matrix, classes: int) -> Nearness:
    p = prototypes
    scaled = np.subtract(levels, p.offset, order="C")
    scaled *= p.scale
    along, places = products(scaled, p.axes), np.ascontiguousarray(p.places.T)
    return Nearness(*_compare(scaled, along, p.means, places, p.classes, classes))


@kernel
def _compare(
    scaled: Matrix, along: Matrix, means: Matrix, places: Matrix, owners: NDArray[np.int32], classes: int
) -> tuple[Matrix, Matrix]:
    windows, width = scaled.shape
    margins, distances = np.empty((windows, classes), np.float32), np.empty((windows, 2), np.float32)
    squares = np.empty(len(means), np.float32)
    for i in range(windows):
        for g in range(len(means)):
            squares[g] = 0
        for a in range(len(places)):
            place = along[i, a]
            for g in range(len(means)):
                squares[g] += (place - places[a, g]) * (place - places[a, g])

        for c in range(classes):
            margins[i, c] = _FAR
        nearest = 0
        for g in range(len(means)):
            margins[i, owners[g]] = min(margins[i, owners[g]], squares[g])
            if squares[g] < squares[nearest]:
                nearest = g
        runner_up = _FAR
        for c in range(classes):
            if c != owners[nearest]:
                runner_up = min(runner_up, margins[i, c])
                margins[i, c] = (squares[nearest] - margins[i, c]) / 2
        margins[i, owners[nearest]] = (runner_up - squares[nearest]) / 2

        overall = np.float32(0)
        for j in range(width):
            overall += (scaled[i, j] - means[nearest, j]) * (scaled[i, j] - means[nearest, j])
        distances[i, 0], distances[i, 1] = squares[nearest] / len(places), overall / width
    return margins, distances
