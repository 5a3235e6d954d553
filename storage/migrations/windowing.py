"""An engine's windower from format 1."""

from typing import Any

from ...operators.windowing.windower import Windower
from ...schemas.packing import pack, unpack


def windower_from_1(old: dict[str, Any]) -> Windower:
    return unpack(pack(old), Windower)
