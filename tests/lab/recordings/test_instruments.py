"""What the files of measurement systems say of their units, times and speed."""

import struct
from datetime import UTC, datetime

import asammdf
import nptdms
import numpy as np
import pytest
import soundfile
from scipy.io import savemat

from crankwatch.common.errors import InputError
from crankwatch.lab.analysis.recording_check import check_recording
from crankwatch.lab.recordings.formats import lvm
from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.signals import GRAVITY, Frame

VALUES = np.random.default_rng(0).normal(0, 1, 600).round(4)
START = np.datetime64("2026-03-01T08:00:00", "us")


def records(recording):
    """The seconds since START and the length of each unbroken stretch."""
    found, expected = [], None
    for frame in (message for message in recording.messages() if isinstance(message, Frame)):
        if frame.index != expected:
            found.append([(frame.t_us - START.astype(int)) / 1e6, 0])
        found[-1][1] += len(frame.samples)
        expected = frame.index + len(frame.samples)
    return found


def lvm_segment(rows, names="a0", units="g", time="08:00:00", step="0.000500"):
    count = len(units.split("\t"))
    header = {"Channels": 1, "Date": "\t".join(["2026/03/01"] * count), "Time": "\t".join([time] * count)}
    header |= {"Y_Unit_Label": units, "Delta_X": "\t".join([step] * count), "***End_of_Header***": ""}
    lines = [f"{key}\t{value}\t" for key, value in header.items()]
    return "\n".join(["\t", *lines, f"X_Value\t{names}\tComment", *rows, ""])


def timed(values=VALUES, first_s=0):
    return [f"{first_s + n / 2000:.6f}\t{value}" for n, value in enumerate(values)]


@pytest.fixture
def read_lvm(tmp_path, monkeypatch):
    monkeypatch.setattr(lvm, "_CHUNK", 4000)

    def read_lvm(*segments, x_columns="One", encoding="utf-8", rewrite=str, **options):
        top = f"LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t.\nX_Columns\t{x_columns}\n"
        text = rewrite(f"{top}***End_of_Header***\t\n" + "".join(segments))
        (tmp_path / "a.lvm").write_text(text, encoding=encoding, newline="\r\n")
        return open_recordings([tmp_path / "a.lvm"], **options)

    return read_lvm


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    "rewrite", [str, lambda text: text.replace(".", ","), lambda text: text.replace("\t", ",")]
)
def test_labview_text_in_each_form(read_lvm, samples, encoding, rewrite):
    [recording] = read_lvm(lvm_segment(timed(), "Köpfe", "mm/s²"), encoding=encoding, rewrite=rewrite)
    assert (recording.channel, recording.rate_hz, records(recording)) == ("Köpfe", 2000, [[0, 600]])
    assert samples(recording) == pytest.approx(VALUES / 1000)


@pytest.mark.parametrize("x_value", ["goes on", "starts again", "is empty"])
def test_labview_segments_keep_their_times(read_lvm, x_value):
    def segment(start_s):
        rows = timed(first_s=start_s * (x_value == "goes on"))
        rows = [f"\t{value}" for value in VALUES] if x_value == "is empty" else rows
        return lvm_segment(rows, time=f"08:00:{start_s:09.6f}")

    [recording] = read_lvm(
        *map(segment, [0, 10.5, 10.8, 21]), x_columns="No" if "empty" in x_value else "One"
    )
    assert records(recording) == [[0, 600], [10.5, 1200], [21, 600]]
    assert "3 records" in check_recording(recording, Fleet()).findings[0]


def test_a_rounded_delta_x_makes_no_gap_and_yields_to_the_true_rate(read_lvm):
    rows = [f"\t{value}" for value in np.tile(VALUES, 5)]
    segments = [lvm_segment(rows, time=f"08:00:0{n * 3000 / 3010:.6f}", step="0.000332") for n in range(2)]
    assert records(read_lvm(*segments, x_columns="No")[0]) == [[0, 6000]]
    assert read_lvm(lvm_segment(rows, step="0.000020"), x_columns="No", rate_hz=51_200)[0].rate_hz == 51_200


def test_a_labview_channel_with_no_samples_is_left_out(read_lvm):
    [recording] = read_lvm(lvm_segment([f"{row}\t" for row in timed()], "a0\tspare", "Volts\tVolts"))
    assert (recording.channel, recording.rate_hz) == ("a0", 2000)


def test_three_labview_rows_with_times_for_each_channel(read_lvm):
    rows = [f"{row}\t{row}" for row in timed(VALUES[:3])]
    found = read_lvm(lvm_segment(rows, "a0\tX_Value\ta1", "g\t\tmg"), x_columns="Multi")
    assert [(r.channel, r.rate_hz, r.scale) for r in found] == [
        ("a0", 2000, GRAVITY),
        ("a1", 2000, GRAVITY / 1000),
    ]


@pytest.mark.parametrize("chunk", [30, 4000])
def test_comments_blank_lines_and_special_blocks_are_no_samples(read_lvm, samples, monkeypatch, chunk):
    monkeypatch.setattr(lvm, "_CHUNK", chunk)
    rows = [f"\t{value}" for value in VALUES[:40]]
    rows[0] += '\t2" pipe, cold'
    rows[5], expected = "\tNaN", np.where(np.arange(40) == 5, np.nan, VALUES[:40])
    rows[20:20] = ["\t", "", "***Start_Special***", "Packet_Notes\t7", "***End_Special***", "\t\tstep 2"]
    [recording] = read_lvm(lvm_segment(rows), x_columns="No")
    assert samples(recording) == pytest.approx(expected * GRAVITY, nan_ok=True)


def test_x_value_is_never_the_signal(read_lvm):
    rows = [row for value in VALUES for row in timed([value, ""])]
    assert [recording.channel for recording in read_lvm(lvm_segment(rows, units="Volts"))] == ["a0"]


def test_a_shaft_rate_beside_the_sample_rate(tmp_path):
    savemat(tmp_path / "a.mat", {"rig": {"rate": 25, "sr": 3200, "gs": VALUES}})
    assert open_recordings([tmp_path / "a.mat"])[0].rate_hz == 3200
    savemat(tmp_path / "a.mat", {"rig": {"rate": 250, "sr": 3200, "gs": VALUES}})
    with pytest.raises(InputError, match=r"rig\.rate = 250 and rig\.sr = 3200: give --rate"):
        open_recordings([tmp_path / "a.mat"])
    assert open_recordings([tmp_path / "a.mat"], rate_hz=3200)[0].rate_hz == 3200


@pytest.fixture
def read_tdms(tmp_path):
    def read_tdms(*segments):
        with nptdms.TdmsWriter(tmp_path / "a.tdms") as file:
            for channels in segments:
                file.write_segment([nptdms.ChannelObject(*channel) for channel in channels])
        [recording] = open_recordings([tmp_path / "a.tdms"])
        return recording

    return read_tdms


def after(seconds):
    return START + (np.asarray(seconds) * 1e6).round().astype("m8[us]")


def waveform(start_s, step_s=0.0005):
    return (
        "rig",
        "acc",
        VALUES,
        {"wf_start_time": after(start_s)[()], "wf_increment": step_s, "unit_string": "g"},
    )


def test_tdms_records_keep_their_times(read_tdms):
    recording = read_tdms(*([waveform(start_s)] for start_s in (0, 0.3, 600, 600, 1200)))
    assert records(recording) == [[0, 1200], [600, 1200], [1200, 600]]
    with pytest.raises(InputError, match="differ in rate"):
        read_tdms([waveform(0)], [waveform(600, 0.001)])
    with pytest.raises(InputError, match="go back at sample 601"):
        read_tdms([waveform(600)], [waveform(0)])


@pytest.mark.parametrize("group", ["rig", "clock"])
def test_a_tdms_timestamp_for_each_sample(read_tdms, group):
    times = after(np.arange(600) / 2000 + 60 * (np.arange(600) >= 400))
    recording = read_tdms([(group, "when", times), ("rig", "acc", VALUES)])
    assert (recording.rate_hz, records(recording)) == (2000, [[0, 400], [60.2, 200]])


def test_a_tdms_timestamp_for_each_record(read_tdms):
    signal = "rig", "acc", VALUES, {"wf_increment": 0.0005}
    recording = read_tdms(*([signal, ("rig", "when", after([start_s]))] for start_s in (5, 65)))
    assert records(recording) == [[5, 600], [65, 600]]


def test_a_tdms_speed_at_a_rate_of_its_own(read_tdms):
    stated = {"wf_start_time": after(-0.1)[()], "wf_increment": 0.1}
    recording = read_tdms([waveform(0), ("slow", "rpm", np.array([0.0, 900, 910, 920]), stated)])
    assert [crank.rpm for crank in recording.cranks()] == [900, 910, 920]


def test_an_mdf_speed_in_another_group(tmp_path):
    times = np.array([4.9, 5.03, 5.17, 5.26, 9])
    with asammdf.MDF() as file:
        file.append([asammdf.Signal(VALUES, 5 + np.arange(600) / 2000, name="head", unit="g")])
        file.append([asammdf.Signal(times * 300, times, name="EngSpeed", unit="1/min")])
        file.append([asammdf.Signal(times * 900, times, name="FanSpeed", unit="1/min")])
        file.save(tmp_path / "a.mf4")
    [recording] = open_recordings([tmp_path / "a.mf4"])
    readings = [(crank.t_us - recording.start_us, round(crank.rpm)) for crank in recording.cranks()]
    assert readings == [(30_000, 1509), (170_000, 1551), (260_000, 1578)]


@pytest.mark.parametrize(("version", "name", "missing"), [("3.30", "a.mdf", []), ("4.10", "a.mf4", [0, 7])])
def test_mdf_samples_that_are_marked_invalid_are_missing(tmp_path, samples, version, name, missing):
    times, invalid = np.arange(600) / 2000, np.isin(np.arange(600), missing)
    with asammdf.MDF(version=version) as file:
        file.append([asammdf.Signal(VALUES, times, name="head", unit="m/s2", invalidation_bits=invalid)])
        file.save(tmp_path / name)
    [recording] = open_recordings([tmp_path / name])
    assert samples(recording) == pytest.approx(np.where(invalid, np.nan, VALUES), nan_ok=True)


@pytest.mark.parametrize("form", ["WAV", "RF64"])
def test_a_recording_time_after_the_samples(tmp_path, form):
    soundfile.write(path := tmp_path / "a.wav", VALUES / 5, 2000, format=form)
    bext = (bytes(320) + b"2026-03-0108:00:00").ljust(602, b"\0")
    path.write_bytes(path.read_bytes() + b"bext" + struct.pack("<I", len(bext)) + bext)
    assert open_recordings([path])[0].start_us == datetime(2026, 3, 1, 8, tzinfo=UTC).timestamp() * 1e6


@pytest.fixture
def read_uff(tmp_path):
    def read_uff(quantity, label, per_metre=None):
        axes = [(17, "s"), (quantity, label), (0, "NONE"), (0, "NONE")]
        system = ["    -1", "   164", f"{5:10}{'mm':20}{2:10}", f"{per_metre} 1.0 1.0", "273.15", "    -1"]
        lines = [
            *(system if per_metre else []),
            *["    -1", "    58", "head", "NONE", "NONE", "NONE", "NONE"],
            f"{1:5}{0:10}{0:5}{0:10} {'head':10}{1:10}{3:4} {'NONE':10}{0:10}{0:4}",
            f"{2:10}{600:10}{1:10}{0:13.5E}{0.0005:13.5E}{0:13.5E}",
            *(f"{code:10}{0:5}{0:5}{0:5} {'NONE':20} {unit:20}" for code, unit in axes),
            *("".join(f"{value:13.5E}" for value in row) for row in VALUES.reshape(-1, 6)),
            "    -1\n",
        ]
        (tmp_path / "a.uff").write_text("\n".join(lines), encoding="latin-1")
        return open_recordings([tmp_path / "a.uff"])[0]

    return read_uff


@pytest.mark.parametrize(
    ("stated", "factor", "note"),
    [
        ((12, "mm/s²"), 0.001, ""),
        ((12, "NONE", 1000), 0.001, ""),
        ((12, "NONE", 39.37), 0.0254, ""),
        ((12, "g", 1000), GRAVITY, ""),
        ((12, "NONE"), 1, "m/s² is assumed"),
        ((15, "NONE", 1000), 1, "pressure, which is not an acceleration"),
    ],
)
def test_the_unit_of_a_uff_record(read_uff, samples, caplog, stated, factor, note):
    assert samples(read_uff(*stated)) == pytest.approx(VALUES * factor, rel=1e-4)
    assert note in caplog.text and bool(note) == bool(caplog.text)


@pytest.mark.parametrize("quantity", [8, 11])
def test_uff_displacement_and_velocity_are_refused(read_uff, quantity):
    with pytest.raises(InputError, match="only acceleration can be analysed"):
        read_uff(quantity, "NONE")
