"""An engine's windower from format 1."""

from typing import Any

from ...operators.windowing.windower import Windower
from ...schemas.packing import pack, unpack
from .crank import tracker_from_1


def windower_from_1(old: dict[str, Any]) -> Windower:
    speed = old["speed"] | {"tracker": tracker_from_1(old["speed"]["tracker"])}
    return unpack(pack(old | {"speed": speed}), Windower)
