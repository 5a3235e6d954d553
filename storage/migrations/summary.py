"""An engine's summary from format 1."""

from typing import Any

from ...operators.summary import Summary
from ...schemas.packing import pack, unpack


def summary_from_1(old: dict[str, Any]) -> Summary:
    return unpack(pack(old), Summary)
