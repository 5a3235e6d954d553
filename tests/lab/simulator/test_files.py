import threading

import numpy as np
import pytest

from crankwatch.common.errors import InputError
from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.lab.simulator import pickups
from crankwatch.lab.simulator.designs import DESIGNS, V16
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.lab.simulator.files import write_recordings
from crankwatch.lab.simulator.fleets import Duty
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.messages import decode
from crankwatch.schemas.topics import SUBSCRIPTIONS
from crankwatch.stream.mqtt.connection import listen
from crankwatch.stream.mqtt.embedded_broker import embedded_broker
from tests.support.commands import run


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_recordings_give_the_windows_that_the_stream_would(design, tmp_path):
    duty = Duty(design.speeds_rpm[-1], 0.5, design.labels[-1])
    manifest = write_recordings([SimulatedEngine("e", design=design)], [duty], 1, tmp_path)
    fleet = load_fleet(tmp_path / "fleet.toml")
    (recording,) = open_recordings([manifest], fleet=fleet)
    assert (recording.label, recording.simulated) == (duty.condition, True)
    live = SimulatedEngine("e", design=design).run(1, **duty._asdict())
    read, streamed = (
        [w for w in cut_windows(m, fleet) if w.cut == "angle"] for m in (recording.messages(), live)
    )
    assert len(read) == len(streamed) > 10
    assert np.allclose([w.start_us for w in read], [w.start_us for w in streamed], rtol=0, atol=40)
    assert np.allclose([w.rms for w in read], [w.rms for w in streamed], rtol=0.02)


def test_a_cam_mark_close_to_a_ring_gears_tooth_gives_a_capture_that_can_be_read(tmp_path, monkeypatch):
    monkeypatch.setattr(pickups, "CAM_PLAY_DEG", 1)  # half a tooth
    engine = SimulatedEngine("e", design=V16, seed=2, rate_hz=3200)
    manifest = write_recordings([engine], [Duty(1800, 1, "healthy")], 2, tmp_path)
    assert sum(len(crank.cam_s) for crank in open_recordings([manifest])[0].cranks()) == 30


def test_the_command_writes_each_condition_and_never_overwrites(tmp_path):
    arguments = ["simulate", "--out", tmp_path, "--design", "petrol", "--engines", 2, "--duration", 0.3]
    run(*arguments, "--sensor", "1H", "--sensor", "2B", "--crank", "rpm")
    recordings = open_recordings([tmp_path / "manifest.csv"])
    assert len({(r.engine, r.channel, r.label) for r in recordings}) == len(recordings) == 2 * 2 * 8
    with pytest.raises(InputError, match="is not empty"):
        run(*arguments)


def test_the_command_publishes_a_fleet_that_its_file_describes(crankwatch, tmp_path):
    with embedded_broker() as url:
        arguments = ["--broker", url, "--engines", 2, "--duration", 1.5, "--fleet-file", tmp_path / "f.toml"]
        command = threading.Thread(target=crankwatch, args=["simulate", *arguments])
        command.start()
        heard = set()
        for topic, payload, _ in listen(Broker(url), SUBSCRIPTIONS, 60):
            message = decode(topic, payload)
            heard.add((message.engine, topic.split("/")[2]))
            if message.engine.endswith("002") and getattr(message, "index", 0) == 14 * 2560:  # the last one
                break
        command.join()
    engines = load_fleet(tmp_path / "f.toml").engines
    assert heard == {(engine, kind) for engine in engines for kind in ("accel", "crank")}
    assert all(engine.startswith("simulated") for engine in engines)
