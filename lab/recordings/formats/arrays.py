"""Finds the signals, rate and speed among named arrays, as NumPy and MATLAB files hold them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from ....common.error_text import listing
from ..series import INTERVAL_NAME, RATE_NAME, NoVibrationError, Series, rate_from, split_unit

_SHORTEST = 33  # a shorter array is a setting, and a wider one is not a set of channels
_SLOWEST_HZ = 100  # a lower "rate" beside another is the speed of a shaft


@dataclass(frozen=True)
class Variable:
    name: str  # within a struct, `struct.field`
    shape: tuple[int, ...]
    blocks: Callable[[int, int], Iterator[np.ndarray]]  # the numbers along an axis, in one of its columns
    unit: str | None = None  # if its type tells


def series_of(variables: list[Variable]) -> list[Series]:
    scalars = {v.name: float(next(v.blocks(0, 0))[0]) for v in variables if prod(v.shape) == 1 and v.name}
    found = []
    for variable in variables:
        *across, length = sorted(size for size in variable.shape if size != 1) or [1]
        width = across[0] if across else 1
        if length < _SHORTEST:
            continue
        group, unit = (
            variable.name[: variable.name.rfind(".") + 1],
            variable.unit or split_unit(variable.name)[1],
        )
        if len(across) > 1 or width >= _SHORTEST:
            name = variable.name or "the array"
            why = f"{name} has the shape {variable.shape}: save one unbroken signal, as (samples, channels)"
            found.append(Series(name, 0, partial(iter, []), unit, signal=True, unusable=why))
            continue
        rates, speeds = _rates(scalars, group), set(_named(scalars, group, r".*rpm").values())
        for column in range(width):
            suffix = f"{column + 1}" if width > 1 or not variable.name else ""
            series = Series(
                ".".join(filter(None, [variable.name, suffix])),
                length,
                partial(variable.blocks, variable.shape.index(length), column),
                unit,
                min(rates.values()) if len(set(rates.values())) == 1 else None,
                possible_rates=tuple(f"{name} = {rate:g}" for name, rate in rates.items()),
                rpm=min(speeds) if len(speeds) == 1 else None,
                numbered=not variable.name,
                group=group,
            )
            found.append(series)
    if not found:
        shapes = [f"{v.name or 'array'} {v.shape}" for v in sorted(variables, key=lambda v: -prod(v.shape))]
        raise NoVibrationError(
            f"it holds no signal, which is an array of real numbers at least {_SHORTEST} long"
            + (f". The largest are {listing(shapes[:3])}" if shapes else "")
        )
    return found


def _rates(scalars: dict[str, float], group: str) -> dict[str, float]:
    """The variables that could state the rate, with the rate in Hz."""
    rates = _named(scalars, group, rf"({RATE_NAME})(_hz)?")
    steps = {} if rates else _named(scalars, group, INTERVAL_NAME)
    rates |= {name: rate for name, step in steps.items() if (rate := rate_from(step))}
    return {name: rate for name, rate in rates.items() if rate >= _SLOWEST_HZ} or rates


def _named(scalars: dict[str, float], group: str, pattern: str) -> dict[str, float]:
    """The values with such a name in the same struct, or else anywhere."""
    named = {
        name: value for name, value in scalars.items() if re.fullmatch(pattern, name.split(".")[-1], re.I)
    }
    return {name: value for name, value in named.items() if name[: name.rfind(".") + 1] == group} or named
