"""Measured events as rows of `events`."""

import math

import numpy as np

from ...schemas.config.engine import EngineType
from ...schemas.tables.crank import EventRow
from .changes import Changes
from .look import Look, modes_at


def event_rows(
    engine: str, channel: str, look: Look, changes: Changes, engine_type: EngineType
) -> list[EventRow]:
    events, modes_hz, rows = changes.events, modes_at(look.rate_hz).centers_hz, []
    names, firing_deg = engine_type.cylinder_names, engine_type.firing_deg
    angles = events.angle_deg, events.angle_error, changes.angle_deg
    strengths = events.strength_db, events.strength_error, changes.strength_db
    # Finer steps are noise, and would fill the disk.
    figures = (np.rint(np.array([*angles, *strengths]).T * 64) / 64).tolist()
    for number, (gate, repeats) in enumerate(zip(changes.gates, events.repeats.tolist(), strict=True)):
        name, tdc_deg = (
            (None, 0) if gate.cylinder is None else (names[gate.cylinder], firing_deg[gate.cylinder])
        )
        offset_deg, error_deg, change_deg, strength_db, error_db, change_db = figures[number]
        angle = gate.angle_deg + offset_deg - tdc_deg, error_deg, _known(change_deg)
        about = engine, channel, look.end_us, name, gate.event, number, modes_hz[gate.mode], repeats
        rows.append(EventRow(*about, *angle, strength_db, error_db, _known(change_db), look.rpm, look.load))
    return rows


def _known(change: float) -> float | None:
    return None if math.isnan(change) else change
