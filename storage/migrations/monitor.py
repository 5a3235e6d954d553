"""An engine's monitor from format 1."""

from typing import Any

from ...operators.monitor.monitor import Monitor
from ...schemas.packing import pack, unpack


def monitor_from_1(old: dict[str, Any]) -> Monitor:
    return unpack(pack(old), Monitor)
