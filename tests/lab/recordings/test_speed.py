import numpy as np
import pytest
import soundfile

from crankwatch.common.errors import InputError
from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.config.fleet_file import Fleet, load_fleet
from tests.support.commands import run

RATE = 48_000
TIMES = np.arange(4 * RATE) / RATE
NOISE = np.random.default_rng(0).normal(0, 0.03, (2, len(TIMES)))


def turns(rpm):
    return np.cumsum(np.broadcast_to(rpm, TIMES.shape)) / 60 / RATE


@pytest.fixture
def wav(tmp_path):
    def wav(*channels, **options):
        soundfile.write(tmp_path / "a.wav", np.c_[NOISE[0], *channels], RATE, "FLOAT")
        [recording] = open_recordings([tmp_path / "a.wav"], **options)
        return recording

    return wav


def speeds(recording):
    return [window.rpm for window in cut_windows(recording.messages(), Fleet())]


@pytest.mark.parametrize("rpm", [400, 1500, 6000])
def test_one_narrow_noisy_pulse_a_turn(wav, rpm):
    pulses = (turns(rpm) % 1 < 0.01) + NOISE[1] + 2.5
    pulses[999] = 40
    found = speeds(wav(pulses, tacho="2", pulses=1))
    assert len(found) == pytest.approx(4 * rpm / 120, abs=2)
    assert found[3:] == pytest.approx([rpm] * len(found[3:]), rel=0.003)


def test_a_wheel_with_missing_teeth_and_a_cam_through_a_run_up_and_a_stop(wav):
    rpm = np.where(TIMES < 2, 1200 + 150 * TIMES, 0)
    position = turns(rpm) * 36
    teeth, cam = np.sin(2 * np.pi * position) * (position % 36 < 34), position % 72 < 2
    cranks = list(wav(teeth + NOISE[1], cam, tacho="2", cam="3", pulses=36).cranks())
    assert [crank.rpm for crank in cranks[:20]] == pytest.approx(1207.5 + 15 * np.arange(20), rel=0.002)
    assert sum(len(crank.teeth_s) for crank in cranks[:20]) == pytest.approx(45 * 34, abs=1)
    assert sum(len(crank.cam_s) for crank in cranks[:20]) == 22
    assert cranks[-1].rpm == 0


def test_low_teeth_of_a_wheel_that_runs_out_of_true_are_counted(wav):
    height = 0.75 + 0.25 * np.sin(2 * np.pi * turns(1200))
    teeth = height * np.maximum(np.sin(2 * np.pi * 36 * turns(1200)), 0)
    cranks = wav(teeth, tacho="2", pulses=36).cranks()
    assert sum(len(crank.teeth_s) for crank in cranks) == pytest.approx(80 * 36, abs=1)


def test_each_clip_of_a_real_crank_wheel_gives_its_speed(data):
    recordings = open_recordings([data / "single-cylinder/recordings.csv"], channel="1", tacho="2", pulses=60)
    measured = [np.mean([crank.rpm for crank in recording.cranks()]) for recording in recordings]
    assert len(measured) == 108
    assert measured == pytest.approx([recording.rpm for recording in recordings], rel=0.06)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tacho": "2", "pulses": 1}, "no regular pulses"),
        ({"tacho": "2"}, "--pulses"),
        ({"tacho": "5"}, "no channel '5'"),
        ({"rpm_range": (1000, 2600)}, "the speed is unsure"),
        ({"rpm_range": (2600, 1000)}, "lowest speed and then the highest"),
    ],
)
def test_no_speed_is_made_from_noise(wav, options, cause):
    with pytest.raises(InputError, match=cause):
        wav(NOISE[1], **options)


def test_a_speed_column_with_a_reading_now_and_then(read):
    rows = [f"{NOISE[0, n]:.4f},{1500 if n % 250 == 0 else ''}" for n in range(2000)]
    [recording] = read("\n".join(["acc,Engine speed [rpm]", *rows]), rate_hz=1000)
    assert speeds(recording) == [1500] * 25


@pytest.mark.parametrize(
    ("name", "first_s", "rpm"),
    [
        ("4b11-running.csv", 5.2, 1419),
        ("4b11-running-doubled-edge.csv", 5.2, 1419),
        ("toyota_3_tooth_cam.csv", 0, 1564),
    ],
)
@pytest.mark.parametrize("pulses", [36, None])
def test_real_edge_captures(data, tmp_path, name, first_s, rpm, pulses):
    soundfile.write(tmp_path / "a.wav", NOISE[0], 24_000)
    [recording] = open_recordings([tmp_path / "a.wav"], crank=data / "crank-captures" / name, pulses=pulses)
    assert next(recording.cranks()).t_us - recording.start_us == first_s * 1e6
    assert np.median([found for found in speeds(recording) if found]) == pytest.approx(rpm, rel=0.03)


def test_a_capture_with_no_unit_of_time_says_so(wav, tmp_path, caplog):
    (tmp_path / "edges.csv").write_text("".join(f"{n / 100},{n % 2}\n" for n in range(99)))
    wav(crank=tmp_path / "edges.csv")
    assert "capture states no unit of time" in caplog.text


def test_a_capture_from_another_time_is_refused(wav, tmp_path):
    (tmp_path / "edges.csv").write_text(
        "time,crank\n" + "".join(f"{9 + n / 100},{n % 2}\n" for n in range(99))
    )
    with pytest.raises(InputError, match=r"runs from 9 to 9\.98 s"):
        wav(crank=tmp_path / "edges.csv")


@pytest.mark.parametrize("rpm", [1500, 1800, 2300])
@pytest.mark.parametrize("channel", ["AI1-02", "AI1-05", "AI1-08", "AI1-11", "AI1-14"])
def test_the_speed_of_a_real_diesel_is_estimated(data, rpm, channel, caplog):
    path = data / f"diesel-vibration/{rpm}.csv"
    [recording] = open_recordings([path], rate_hz=10_000, channel=channel, rpm_range=(1000, 2600))
    found = speeds(recording)
    assert len(found) > 50 and found == pytest.approx([rpm] * len(found), rel=0.01)
    assert "speed estimated" in caplog.text


def test_a_simulated_capture_gives_windows_by_crank_angle(tmp_path):
    run("simulate", "--out", tmp_path / "out", "--engines", 1, "--condition", "healthy", "--duration", 1)
    fleet = load_fleet(tmp_path / "out/fleet.toml")
    [recording] = open_recordings([tmp_path / "out"], fleet=fleet)
    windows = list(cut_windows(recording.messages(), fleet))
    assert recording.simulated and len(windows) >= 11
    assert {(window.cut, window.load) for window in windows} == {("angle", 1)}
