"""Averages a channel's blocks into the rows of `measures` and `broadband`."""

import math

import msgspec
import numba
import numpy as np
from numpy.typing import NDArray

from ...schemas.packing import State
from ...schemas.signals import SECOND, Array
from ...schemas.tables import Row
from ...schemas.tables.alerts import BroadbandRow, MeasureRow
from ..conditions import Conditions
from .blocks import Block
from .comparison import Comparison
from .deviation import Deviation
from .measures.broadband import Squares
from .measures.catalog import NAMED, NAMES, SINGLE, UNITS, in_units

SHORTEST_US, LONGEST_US = 10 * SECOND, 600 * SECOND  # between rows
_VALUE, _EXPECTED, _MARGIN, _CONDITIONS = range(4)
_DIGITS = 8  # binary ones. More would only fill the disk.


class Trends(State):
    engine: str
    channel: str
    sums: Array = msgspec.field(default_factory=lambda: np.zeros((4, NAMED)))
    counts: NDArray[np.int16] = msgspec.field(default_factory=lambda: np.zeros((4, NAMED), np.int16))
    end_us: int = 0  # of the latest block
    measures_us: int = 0  # the time of the latest row of each table
    broadband_us: int = 0
    squares: Squares = msgspec.field(default_factory=Squares)

    def add_broadband(self, block: Block) -> list[Row]:
        self.squares.add(*msgspec.structs.astuple(block.squares))
        if abs(block.end_us - self.broadband_us) < SHORTEST_US:
            return []
        row = BroadbandRow(self.engine, self.channel, block.end_us, *self.squares.rms())
        self.broadband_us, self.squares = block.end_us, Squares()
        return [row]

    def add_measures(
        self, at: Conditions, block: Deviation, now: Comparison, end_us: int, spacing_us: float
    ) -> list[Row]:
        rows = self.flush() if abs(at.time_us - self.end_us) > LONGEST_US else []
        conditions = (
            math.nan if at.rpm is None else float(at.rpm),
            math.nan if at.load is None else float(at.load),
        )
        _add(
            block.values[SINGLE],
            block.normal,
            block.judged,
            now.change,
            now.margin,
            conditions,
            self.sums,
            self.counts,
        )
        self.end_us = end_us
        due = abs(end_us - self.measures_us) >= 0.95 * max(spacing_us, SHORTEST_US)
        return rows + self.flush() if due else rows

    def flush(self) -> list[Row]:
        means = np.where(self.counts, self.sums, np.nan) / np.maximum(self.counts, 1)
        self.sums[:], self.counts[:], self.measures_us = 0, 0, self.end_us
        expected = in_units(means[_EXPECTED])
        margins = in_units(means[_EXPECTED] + means[_MARGIN].clip(max=100)) - expected
        fractions, exponents = np.frexp([in_units(means[_VALUE]), expected, margins])
        rounded = np.ldexp(np.round(fractions * 2**_DIGITS), exponents - _DIGITS)
        figures = np.where(np.isfinite(rounded), rounded, None).T.tolist()  # pyright: ignore
        rpm, load = (None if math.isnan(mean) else mean for mean in means[_CONDITIONS, :2].tolist())
        return [
            MeasureRow(self.engine, self.channel, self.end_us, name, unit, value, expected, margin, rpm, load)
            for name, unit, (value, expected, margin) in zip(NAMES, UNITS, figures, strict=True)
            if value is not None
        ]


@numba.njit(cache=True)
def _add(
    values: Array,
    normal: Array,
    judged: NDArray[np.bool_],
    change: Array,
    margin: Array,
    conditions: tuple[float, float],
    sums: Array,
    counts: NDArray[np.int16],
) -> None:
    """Add the figures that are known. The measures after `values` are changes, which should be 0."""
    for index in range(len(margin)):
        if index < len(values):
            value, expected = values[index], normal[index]
        else:
            value, expected = change[index] if judged[index] else np.nan, 0.0
        figures = value, expected, margin[index], conditions[index] if index < len(conditions) else np.nan
        for row, figure in enumerate(figures):
            if math.isfinite(figure):
                sums[row, index] += figure
                counts[row, index] += 1
