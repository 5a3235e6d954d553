"""Many simulated engines of one design, and the fleet file that describes them."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain, cycle
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import msgspec
import tomli_w

from ...schemas.signals import Message
from .engine import SimulatedEngine


class Duty(NamedTuple):
    rpm: float
    load: float
    condition: str


def fleet_messages(
    engines: Sequence[SimulatedEngine], duties: Sequence[Duty], seconds: float, healthy_s: float = 0
) -> Iterator[Message]:
    """All engines' messages in time order. They take the duties in turn, and are healthy for `healthy_s`."""
    healthy_s = min(healthy_s, seconds)
    runs = [
        chain(
            engine.run(healthy_s, rpm=rpm, load=load),
            engine.run(seconds - healthy_s, rpm=rpm, load=load, condition=condition),
        )
        for engine, (rpm, load, condition) in zip(engines, cycle(duties))
    ]
    return heapq.merge(*runs, key=attrgetter("t_us"))


def write_fleet_file(engines: Sequence[SimulatedEngine], path: Path) -> None:
    kind = f"simulated-{engines[0].design.name}"
    settings = msgspec.to_builtins(engines[0].engine_type)
    document = {
        "types": {kind: {key: value for key, value in settings.items() if value is not None}},
        "engines": {engine.name: {"type": kind, "site": "simulated"} for engine in engines},
    }
    with path.open("xb") as file:
        tomli_w.dump(document, file)
