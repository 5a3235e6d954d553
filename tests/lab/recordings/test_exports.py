"""CSV files as phones, oscilloscopes, loggers and ECUs export them."""

import numpy as np
import polars as pl
import pytest
import soundfile

from crankwatch.common.errors import InputError
from crankwatch.lab.analysis.recording_check import check_recording
from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.signals import GRAVITY

VALUES = np.random.default_rng(0).normal(0, 1, 1000).round(3)


def table(header, row):
    return "\n".join([header, *(row(n, value) for n, value in enumerate(VALUES))]) + "\n"


def test_a_phone_that_samples_at_just_under_100_hz(read):
    def row(n, value):
        return f"{1_772_352_000 * 10**9 + n * 10_010_000},{0.066 + n * 0.01001:.6f},{-value},{value}"

    [recording] = read(table("time,seconds_elapsed,y,x", row), channel="x")
    assert recording.rate_hz == pytest.approx(99.9, abs=0.001)
    assert recording.start_us == 1_772_352_000 * 10**6


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("time_us", lambda n: (2**32 - 100_000 + 625 * n) % 2**32),
        ("micros", lambda n: 625 * n % 2**16),
        ("t [us]", lambda n: (2**32 - 100_000 + 625 * n) % 2**32 - 2**31),
        ("time", lambda n: f"{(4294.9 + n / 1600) % 4294.967296:.6f}"),
        ("time", lambda n: f"23:59:{59.8 + n / 1600:.6f}" if n < 320 else f"00:00:0{n / 1600 - 0.2:.6f}"),
    ],
)
def test_a_timer_that_starts_again(read, name, time):
    [recording] = read(table(f"{name},acc_g", lambda n, value: f"{time(n)},{value}"))
    assert (recording.rate_hz, recording.duration_s) == (1600, 0.625)


def test_times_that_restart_anywhere_else_are_no_timer(read):
    with pytest.raises(InputError, match="goes back at sample 501"):
        read(table("time_us,acc_g", lambda n, value: f"{n % 500 * 625},{value}"))


def test_samples_over_range_are_told_and_their_windows_flagged(read):
    signs = {10: "∞", 20: "-∞"}
    text = table("Time,Channel A\n(ms),(mV)\n", lambda n, value: f"{n / 2 - 100},{signs.get(n, value)}")
    [recording] = read(text, window_s=0.1)
    assert [window.quality for window in cut_windows(recording.messages(), Fleet())] == ["invalid"] + [
        "ok"
    ] * 4
    assert "2 samples are over range" in check_recording(recording, Fleet()).findings[0]


@pytest.mark.parametrize("name", ["X (40g)", "X [±16 g]", "X (+/-2g)"])
def test_a_range_in_the_name_gives_the_unit(read, samples, name):
    [recording] = read(table(f"timestamp,{name}", lambda n, value: f"{n / 1000},{value}"))
    assert samples(recording) == pytest.approx(VALUES * GRAVITY)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("X,CH1,Start,Increment,\nSequence,Volt,-5.000000e-01,3.125000e-04", "{n},{value},"),
        ("CH1,t0 = -5.0e-01,tInc = 3.125e-04", "{value},,"),
        ("Record Length,1000\nSample Interval,312.5 us\nVertical Units,V\nCH1", "{value}"),
        ("Model,DPO\nSample Interval,3.125e-04\n\nTIME,CH1", "{time:.3e},{value}"),
        ("x-axis,CH1\nsecond,Volt", "{time:+.6E},{value}"),
    ],
    ids=range(5),
)
def test_an_oscilloscope(read, samples, header, row):
    [recording] = read(table(header, lambda n, value: row.format(n=n, value=value, time=n / 3200 - 0.1)))
    assert (recording.channel, recording.rate_hz) == ("CH1", 3200)
    assert samples(recording) == pytest.approx(VALUES)


def test_tabs_that_keep_a_spreadsheet_from_rewriting_the_times(read):
    def row(n, value):
        time = f"\t2026-03-01 08:00:{n / 200:06.3f}"
        return f"{time},left,{time},{value},{-value},{value},25.1"

    header = "Time,Device name,Chip Time(),Acceleration X(g),Acceleration Y(g),Angle X(°),Temperature(℃)"
    found = [(r.channel, r.rate_hz, r.scale) for r in read(table(header, row))]
    assert found == [(f"Acceleration {axis}(g)", 200, GRAVITY) for axis in "XY"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("column", "devices", "names", "packet"),
    [
        ("Device name", ["left", "right"], ["left", "right"], 10),
        ("设备", ["d4:01", "d4:02"], ["d4:01", "d4:02"], 1),
        ("sensor_id", [3, 7], ["sensor_id 3", "sensor_id 7"], 1),
    ],
)
def test_two_devices_in_one_table_are_two_channels(tmp_path, samples, suffix, column, devices, names, packet):
    second = np.arange(1000) // packet % 2
    count = np.where(second, second.cumsum(), (1 - second).cumsum())
    frame = pl.DataFrame(
        {"t [ms]": 5 * count + 2 * second, column: [devices[n] for n in second], "x_g": VALUES}
    )
    getattr(frame, f"write_{suffix}")(tmp_path / f"a.{suffix}")
    recordings = open_recordings([tmp_path / f"a.{suffix}"])
    assert [(r.channel, r.rate_hz) for r in recordings] == [(f"{name}/x_g", 200) for name in names]
    for device, recording in enumerate(recordings):
        assert samples(recording) == pytest.approx(VALUES[second == device] * GRAVITY)


def test_a_mistyped_device_is_named(read):
    with pytest.raises(InputError, match="'device' has 'LEFT' in too few rows"):
        read(table("device,acc", lambda n, value: f"{'left' if n else 'LEFT'},{value}"), rate_hz=1000)


def test_a_label_that_changes_is_no_device(read):
    [recording] = read(table("state,acc", lambda n, value: f"{'ab'[n // 100 % 2]},{value}"), rate_hz=1000)
    assert recording.duration_s == 1


@pytest.mark.parametrize("name", ["Time", "X_Value", "dt [ms]"])
def test_a_time_column_is_never_the_signal(read, name):
    [recording] = read(table(f"{name},acc", lambda n, value: f"{n % 2 / 2000},{value}"), rate_hz=2000)
    assert recording.channel == "acc"
    with pytest.raises(InputError, match="only times"):
        read(table(name, lambda n, _: f"{n % 2 / 2000}"), rate_hz=2000)


def test_each_assumed_unit_is_told_once(read, tmp_path, caplog):
    text = table("#time,accel_x,accel_y", lambda n, value: f"{n / 1000},{value},{-value}")
    read(text, channel="*", unit="mm/s2", rate_hz=1000)
    assert not caplog.messages
    (tmp_path / "b.csv").write_text(text)
    open_recordings([tmp_path], channel="*")
    assert [message.split("a.csv and 1 more: ")[1].split(".")[0] for message in caplog.messages] == [
        "the signal states no unit, so m/s² is assumed",
        "'time' states no unit, so seconds are assumed",
    ]


@pytest.mark.parametrize("options", [{}, {"channel": "acc"}, {"rate_hz": 1000}])
def test_a_folder_may_also_hold_logs(read, tmp_path, caplog, options):
    logs = {
        "coolant.csv": table("time,Coolant temp", lambda n, value: f"{n},{80 + value}"),
        "probes.csv": table("Date,T1 [°C],T2 [°C]", lambda n, value: f"01/03/2026,{value},{-value}"),
        "controller.csv": table("timestamp,oil,kW", lambda n, value: f"{1772352000 + n},{value},{-value}"),
        "plan.txt": "Run it warm.",
    }
    for name, text in logs.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match="none of its files holds vibration"):
        open_recordings([tmp_path], **options)
    read(table("t [ms],acc [g]", lambda n, value: f"{n},{value}"))
    assert [recording.engine for recording in open_recordings([tmp_path], **options)] == ["a.csv"]
    assert "controller.csv and 3 more: left out" in caplog.text


TEETH_MS = [n * 60_000 / 900 / 36 for n in range(36 * 30) if n % 36 < 35]
ECU_LOGS = {
    "composite": [
        "#Firmware: 1\nPriLevel,SecLevel,Trigger,Sync,RefTime,MaxTime,ToothTime,Time",
        "Flag,Flag,Flag,Flag,ms,ms,ms,ms",
        *(
            f"{1 - half}.0,0.0,{n // 99 % 2}.0,1.0,{ms // 66 * 66},{ms + 1:.3f},0.926,{ms + half * 0.926:.3f}"
            for n, ms in enumerate(TEETH_MS)
            for half in (0, 1)
        ),
        "MARK 000",
    ],
    "teeth": [
        "ToothTime,Time\nms,ms",
        *(f"{step:.3f},{ms:.3f}" for step, ms in zip(np.diff(TEETH_MS), TEETH_MS[1:], strict=True)),
    ],
    "intervals": ["Tooth time [us]", *(f"{step * 1000:.0f}" for step in np.diff(TEETH_MS))],
}


@pytest.mark.parametrize("log", ECU_LOGS)
def test_an_ecu_log_gives_the_speed(tmp_path, log):
    soundfile.write(tmp_path / "a.wav", np.tile(VALUES / 5, 10), 5000)
    (tmp_path / "teeth.csv").write_text("\n".join(ECU_LOGS[log]))
    [recording] = open_recordings([tmp_path / "a.wav"], crank=tmp_path / "teeth.csv")
    assert check_recording(recording, Fleet()).rpm == pytest.approx(900, abs=1)
