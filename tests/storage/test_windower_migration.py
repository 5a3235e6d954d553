import msgspec

from crankwatch.operators.windowing.windowed import Windowed
from crankwatch.schemas.packing import pack
from crankwatch.schemas.signals import SECOND
from crankwatch.storage.migrations.windowing import windower_from_1
from tests.support.streams import FOUR_STROKE, T0, cranks, frames, keys, merged, windows


def by_name(message):
    return msgspec.structs.asdict(message)


def test_signal_and_speed_that_wait_in_format_1_are_analysed():
    vibration, speed = frames(5), cranks(5, 1200)
    timeline = {"runs": [], "past": [], "fingerprints": [], "received_s": 1.0, "horizon_us": -1}
    timeline["waiting"] = [[by_name(frame), 3.1 + n / 10] for n, frame in enumerate(vibration[:10])]
    no_strays = {"last_us": T0 + SECOND, "held": None}
    old_speed = {"waiting": [by_name(crank) for crank in speed[:10]], "toothed": False, "stopped": False}
    old = {
        "engine": "e",
        "channels": {"x": {"timeline": timeline, "strays": no_strays, "idle": False}},
        "speed": old_speed | {"readings": [], "cycles": [], "stops_us": []},
        "strays": no_strays,
        "speed_overdue": False,
        "stopped_us": None,
    }
    windower, found = windower_from_1(msgspec.msgpack.decode(pack(old))), Windowed()
    for message in merged(vibration[10:], speed[10:]):
        windower.push(message, FOUR_STROKE, T0, found)
    windower.flush(FOUR_STROKE, found)
    assert keys(found.pieces) == keys(windows(merged(vibration, speed)))
