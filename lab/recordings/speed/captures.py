"""Edges of crank and cam from a logic analyser's capture, or from an ECU's tooth log."""

import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ....common.error_text import listing
from ....common.errors import InputError
from ..channels import is_named_as_time, refuse_unreadable_time, time_columns, time_unit
from ..formats.readers import read_series, reading
from ..series import BLOCK, Series, regroup
from ..timing import seconds_in, unwrapped
from .messages import WheelEdges

_CRANK = re.compile(r"crank(shaft)?|ckp|pri(mary)? ?(level)?")
_CAM = re.compile(r"cam(shaft)?|cmp|sec(ondary)? ?level|secondary")
_ECU_STATE = re.compile(r"trigger|sync")
_TOOTH_INTERVAL = re.compile(r"tooth ?(time|interval|period)")


def read_capture(path: Path) -> WheelEdges:
    """A capture has a time and a level for each input. A tooth log has only times, one for each tooth."""
    with reading(path):
        found = read_series(path)
        refuse_unreadable_time(found)
        found = [series for series in found if not series.unusable]
        intervals = [series for series in found if _TOOTH_INTERVAL.fullmatch(series.bare_name)]
        time = (time_columns([series for series in found if series not in intervals]) or found)[0]
        times = partial(_seconds, time, time in intervals)
        spans = [(block[0], block[-1]) for block in times()]
        notes = (
            () if time_unit(time) else ("the crank capture states no unit of time, so seconds are assumed",)
        )
        edges = WheelEdges(times, None, spans[0][0], spans[-1][1], notes)
        inputs = [series for series in found if series is not time and not is_named_as_time(series)]
        inputs = [series for series in inputs if series not in intervals]
        if not inputs and (intervals or is_named_as_time(time)):
            return edges
        crank, cam = _crank_and_cam(time, inputs)
    return edges._replace(teeth=partial(_rises, time, crank), cam=partial(_rises, time, cam) if cam else None)


def _crank_and_cam(time: Series, inputs: list[Series]) -> tuple[Series, Series | None]:
    """By name, or else the busiest input is the crank."""
    crank, cam = (next((s for s in inputs if name.fullmatch(s.bare_name)), None) for name in (_CRANK, _CAM))
    if crank:  # beside it, an ECU logs its own state and other readings
        inputs = [crank, cam] if cam else [s for s in inputs if not _ECU_STATE.fullmatch(s.bare_name)]
    rises = {series: sum(map(len, _rises(time, series))) for series in inputs}
    active = sorted((series for series in inputs if rises[series] > 1), key=lambda series: -rises[series])
    others = [series for series in active if series not in (crank, cam)]
    crank = crank or (others.pop(0) if others else None)
    if crank is None or crank not in active:
        raise InputError("it shows no crank edges: a capture has a time column, then levels of 0 and 1")
    if not cam and len(others) > 1:
        raise InputError(f"the cam could be any of {listing(s.name for s in others)}: name its column 'cam'")
    cam = cam or next(iter(others), None)
    return crank, cam if cam in active else None


def _seconds(time: Series, are_intervals: bool = False) -> Iterator[np.ndarray]:
    last = 0.0 if are_intervals else -math.inf
    for block in regroup(time.blocks(), BLOCK) if are_intervals else unwrapped(time):
        block = last + np.cumsum(block) if are_intervals else block
        if not (np.diff(block, prepend=last) >= 0).all():
            raise InputError(f"a capture needs a column of ascending times, and {time.name!r} isn't one")
        yield block * seconds_in(time, 0)
        last = block[-1]


def _rises(time: Series, levels: Series) -> Iterator[np.ndarray]:
    level = 1
    for times, block in zip(_seconds(time), regroup(levels.blocks(), BLOCK), strict=True):
        if not np.isin(block, (0, 1)).all():
            raise InputError(f"column {levels.name!r} of a capture must hold only the levels 0 and 1")
        yield times[np.diff(block.astype(np.int8), prepend=level) > 0]
        level = block[-1]
