"""The stored form of one engine's state: a version, then the state with its fields by position."""

from typing import Any

import msgspec

from ..operators.engine_state import EngineState
from ..schemas.packing import pack, unpack
from .migrations.monitor import monitor_from_1
from .migrations.summary import summary_from_1
from .migrations.windowing import windower_from_1

VERSION = 2


def pack_engine(state: EngineState) -> bytes:
    return pack((VERSION, state))


def unpack_engine(packed: bytes) -> EngineState:
    stored = unpack(packed, tuple[int, msgspec.Raw] | dict[str, Any])  # pyright: ignore[reportArgumentType]
    return _from_1(stored) if isinstance(stored, dict) else unpack(stored[1], EngineState)


def _from_1(old: dict[str, Any]) -> EngineState:
    """Format 1 had no version of its own, and stored most fields by name."""
    return EngineState(
        windower_from_1(old["windower"]),
        monitor_from_1(old["monitor"]),
        summary_from_1(old["summary"]),
        old["settings"] and (old["settings"]["type"], old["settings"]["site"]),
    )
