"""An engine's crank tracker from format 1."""

from typing import Any

import msgspec
import numpy as np

from ...operators.crank.cam import CamPhase
from ...operators.crank.counter import ToothCounter
from ...operators.crank.tracker import CrankTracker
from ...schemas.config.engine import Wheel
from ...schemas.packing import unpack_array


def tracker_from_1(old: dict[str, Any]) -> CrankTracker:
    """The count of teeth is kept. The misfire baseline is learned again within eight cycles."""
    counter = dict(old["counter"])
    counter["wheel"] = msgspec.convert(counter["wheel"], Wheel | None)
    counter["edges"] = unpack_array(np.ndarray, counter["edges"])
    counter["repaired"] = counter.pop("mended")
    counter["phase"] = CamPhase(**counter["phase"])
    return CrankTracker(ToothCounter(**counter))
