import numpy as np
import pytest
from msgspec.structs import replace
from scipy.signal import butter, sosfilt

from crankwatch.schemas.signals import SECOND, Frame, Stopped
from tests.support.real_faults import alerts_of

CRITICAL = {"drift/change": "critical"}


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("flat", {"gain": 0, "quality": "flat"}),
        ("invalid", {"gain": np.nan, "quality": "invalid"}),
        ("clipped", {"shape": lambda samples: np.clip(samples, -1.5, 1.5), "quality": "clipped"}),
        ("loose", {"shape": lambda samples: sosfilt(butter(2, 600, fs=12_800, output="sos"), samples)}),
        ("detached", {"gain": 0.02}),
    ],
)
def test_a_sensor_problem_is_not_an_engine_fault(rig, cause, options):
    rig.run(62, labels=["healthy"])
    rig.run(60, labels=["misfire"], **options)
    assert [(row.kind, row.cause) for row in rig.alerts] == [("sensor", cause)]
    assert rig.status.state == "bad_sensor"
    assert rig.run(60, labels=["healthy"])[-1].health > 0.8
    assert rig.events[1:] == [("sensor", "cleared", "warning")]


def test_a_clipped_level_is_a_lower_bound_which_raises_an_alert_and_never_clears_one(rig):
    rig.run(60)
    for rail, seconds in (5, 30), (1.2, 120):
        rig.run(seconds, 9, shape=lambda samples, rail=rail: np.clip(samples, -rail, rail), quality="clipped")
        assert rig.open == CRITICAL | {"sensor/clipped": "warning"}


@pytest.mark.parametrize(
    ("cause", "lost"), [("speed", {"rpm": None, "load": None}), ("load", {"load": None})]
)
def test_an_engine_whose_speed_or_load_stops_arriving_is_still_judged(rig, cause, lost):
    rig.run(60)
    rig.run(120, 1.5, **lost)
    assert rig.open == {f"sensor/{cause}": "warning"}
    rig.run(30, 4, **lost)
    assert rig.open == CRITICAL | {f"sensor/{cause}": "warning"}


def test_an_engine_that_shakes_while_its_speed_says_zero_is_still_judged(rig):
    def at_zero(seconds, gain):
        windows = rig.windows(seconds, gain, rpm=None, load=None, every_s=1)
        return rig.feed([Stopped("g1", window.start_us, window) for window in windows])

    rig.run(60)
    assert at_zero(30, 0.05) == [] and rig.status.state == "stopped"
    assert len(at_zero(30, 1)) == 30 and rig.open == {"sensor/speed": "warning"}
    at_zero(30, 4)
    assert rig.open == CRITICAL | {"sensor/speed": "warning"}


@pytest.mark.parametrize(("seconds", "every_s"), [(0.1, 0.1), (2, 2), (3.3, 3.3), (1, 600)])
def test_a_sensor_that_repeats_one_buffer_is_noticed(seconds, every_s):
    rng, count = np.random.default_rng(0), max(round(40 / every_s), 20)
    frames = [
        Frame(
            "e",
            "x",
            round(n * every_s * SECOND),
            6400,
            rng.standard_normal(round(6400 * seconds), np.float32),
            rpm=1483,
        )
        for n in range(2 * count)
    ]
    assert alerts_of(frames) == []
    stale = frames[:count] + [replace(frame, samples=frames[count].samples) for frame in frames[count:]]
    assert [(row.cause, row.event) for row in alerts_of(stale)] == [("stale", "raised")]
