"""Tells readers of the results what the fleet file says, as they are not given that file."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from ..operators.crank.geometry import START_DEG
from ..schemas.config.fleet_file import Fleet
from ..schemas.config.mapping import topic_filter
from ..schemas.tables import Row
from ..schemas.tables.listings import LimitRow, ListingRow
from .parquet import append

_LIMITED = ("acceleration", "velocity", "displacement")  # in the order of the fields of Limits


def _topics(fleet: Fleet, engine: str) -> list[str]:
    """The filters of the mapped topics that can only be this engine's."""
    own = [
        each.topic.replace("{engine}", engine)
        for each in fleet.mappings
        if each.values.get("engine") == engine or ("{engine}" in each.topic and not set(engine) & set("+#{"))
    ]
    return list(dict.fromkeys(map(topic_filter, own)))


def _rows(fleet: Fleet, name: str, time_us: int) -> Iterator[Row]:
    engine, kind = fleet.engines[name], fleet.type_of(name)
    cylinders = list(kind.cylinder_names or map(str, range(1, (kind.cylinders or 0) + 1)))
    firing_deg = [(at - START_DEG) % kind.cycle_deg for at in kind.firing_deg if kind.tdc_deg is not None]
    zone = fleet.time_zones.get(engine.site or "", fleet.time_zone)
    about = engine.type, engine.site, zone, _topics(fleet, name)
    has_vibration = fleet.watch_settings(name).alerts.has_vibration
    yield ListingRow(name, time_us, *about, kind.cycle_deg, cylinders, firing_deg, has_vibration)
    for channel in (None, *(kind.by_channel | engine.by_channel)):
        limits = msgspec.structs.astuple(fleet.watch_settings(name, channel).limits)
        for measure, limit in zip(_LIMITED, limits, strict=True):
            if limit:
                yield LimitRow(name, channel, time_us, measure, limit.warning, limit.critical)


def write_listings(results: Path, fleet: Fleet, engines: Iterable[str]) -> None:
    """List those of `engines` that the fleet file has."""
    time_us = time.time_ns() // 1000
    if listed := fleet.engines.keys() & engines:
        append(results, [row for name in sorted(listed) for row in _rows(fleet, name, time_us)])
