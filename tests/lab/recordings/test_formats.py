import gc
import pickle
import re
import sys
from datetime import UTC, datetime

import asammdf
import h5py
import nptdms
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pyuff
import soundfile
from scipy.io import loadmat, savemat, wavfile

from crankwatch.common.errors import InputError
from crankwatch.lab.recordings import file_cache
from crankwatch.lab.recordings.formats.readers import READERS
from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.lab.recordings.series import BLOCK
from crankwatch.schemas.signals import GRAVITY

SIGNAL = np.random.default_rng(0).uniform(-0.9, 0.9, BLOCK + 1001)
TIMES = np.arange(len(SIGNAL)) / 12_800
START = datetime(2026, 3, 1, 8, tzinfo=UTC)


def mat73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value, kind in [
            ("x", SIGNAL, b"double"),
            ("Fs", 12_800, b"double"),
            ("note", [65] * 99, b"char"),
        ]:
            file[f"run/{name}"] = np.atleast_2d(value)
            file[f"run/{name}"].attrs["MATLAB_class"] = np.bytes_(kind)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def tdms(path):
    properties = {"wf_increment": 1 / 12_800, "unit_string": "g", "NI_Number_Of_Scales": 2}
    properties |= {"wf_start_time": np.datetime64("2026-03-01T08:00:00"), "NI_Scaling_Status": "unscaled"}
    for number, (source, slope, intercept) in enumerate([(0xFFFFFFFF, 0.5, 1.0), (0, 4.0, 0.0)]):
        scale = {"Scale_Type": "Linear", "Linear_Slope": slope, "Linear_Y_Intercept": intercept}
        scale["Linear_Input_Source"] = nptdms.types.Uint32(source)
        properties |= {f"NI_Scale[{number}]_{key}": value for key, value in scale.items()}
    with nptdms.TdmsWriter(path) as file:
        for part in np.array_split((SIGNAL / GRAVITY / 4 - 1) / 0.5, 3):
            file.write_segment([nptdms.ChannelObject("rig", "head", part, properties)])


def mdf(path):
    with asammdf.MDF() as file:
        file.header.start_time = START
        file.append([asammdf.Signal(SIGNAL / GRAVITY, TIMES, name="head", unit="g")])
        file.append([asammdf.Signal(np.sin(np.arange(99.0)), np.arange(99) / 10, name="oil", unit="bar")])
        file.save(path)


def lvm(path):
    header = "LabVIEW Measurement\t\n\t\nChannels\t1\t\nX_Value\tacc\tComment"
    np.savetxt(path, np.c_[TIMES, SIGNAL], "%.9f", "\t", header=header, comments="")


def parquet(path):
    times = np.datetime64("2026-03-01T08:00:00", "ns") + (TIMES * 1e9).round().astype("m8[ns]")
    pq.write_table(
        pa.table({"when": times, "x": SIGNAL, "note": ["a"] * len(SIGNAL)}), path, row_group_size=9999
    )


WRITERS = {
    "16.wav": lambda path: soundfile.write(path, SIGNAL, 12_800, "PCM_16"),
    "24.WAV": lambda path: soundfile.write(path, SIGNAL, 12_800, "PCM_24", format="WAVEX"),
    "float.wav": lambda path: soundfile.write(path, SIGNAL, 12_800, "FLOAT"),
    "a.flac": lambda path: soundfile.write(path, SIGNAL, 12_800),
    "timed.npy": lambda path: np.save(path, np.c_[TIMES, SIGNAL]),
    "rows.npy": lambda path: np.save(path, np.array([TIMES, SIGNAL])),
    "fortran.npy": lambda path: np.save(path, np.array([TIMES, SIGNAL], ">f8").T),
    "rows.npz": lambda path: np.savez_compressed(path, t=TIMES, x=np.array([TIMES, SIGNAL]), note={}),
    "sr.npz": lambda path: np.savez_compressed(path, x=SIGNAL, sr=12_800, gain=[1, 2]),
    "timed.npz": lambda path: np.savez(path, x=SIGNAL, t=TIMES),
    "struct.mat": lambda path: savemat(
        path, {"run": {"head": {"x": SIGNAL}, "fs": 12_800, "note": "a" * 99}}
    ),
    "v73.mat": mat73,
    "a.lvm": lvm,
    "dated.tdms": tdms,
    "dated.mf4": mdf,
    "dated.parquet": parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_one_signal_reads_the_same_from_every_format(tmp_path, samples, name):
    WRITERS[name](tmp_path / name)
    opened = pickle.dumps(open_recordings([tmp_path / name]))
    assert len(opened) < 5000  # it holds no samples, or a manifest's files would all be in memory at once
    file_cache._latest.clear()  # as in a worker
    [recording] = pickle.loads(opened)
    assert recording.rate_hz == 12_800
    assert (recording.start_us == START.timestamp() * 1e6) == name.startswith("dated")
    np.testing.assert_allclose(samples(recording), SIGNAL, atol=2**-15)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.npy", "a.mat", "rows.mat"])
def test_channels_that_are_read_side_by_side_stay_apart(tmp_path, name):
    signals, path = np.c_[SIGNAL, -SIGNAL, SIGNAL / 2], tmp_path / name
    if name.endswith("mat"):
        savemat(path, {"x": signals.T if name == "rows.mat" else signals})
    elif name.endswith("npy"):
        np.save(path, signals)
    else:
        soundfile.write(path, signals, 12_800)
    recordings = open_recordings([path], rate_hz=12_800, channel="*")
    blocks = zip(*(recording.blocks() for recording in recordings), strict=True)
    np.testing.assert_allclose(np.hstack(list(blocks)).T, signals, atol=2**-15)


PAUSED_MS = np.arange(600) + 60_000 * (np.arange(600) >= 400)
DATES = np.datetime64("2026-03-01T08:00:00", "ms") + PAUSED_MS.astype("m8[ms]")
TIME_COLUMNS = {
    "text.parquet": pa.array(DATES.astype(str)),
    "time of day.parquet": pa.array(DATES).cast(pa.time32("ms")),
    "decimals.parquet": pa.array(PAUSED_MS / 1000).cast(pa.decimal128(9, 3)),
    "dates.npz": DATES,
    "durations.npy": DATES - DATES[0],
    "milliseconds.npz": PAUSED_MS,
    "days.npz": 46_082.5 + PAUSED_MS / 86_400_000,
    "microseconds.npz": 1000 * PAUSED_MS,
}


@pytest.mark.parametrize("name", TIME_COLUMNS)
def test_a_pause_shows_in_each_kind_of_time_column(tmp_path, samples, name):
    times, signal, path = TIME_COLUMNS[name], SIGNAL[:600].round(4), tmp_path / name
    if name.endswith("parquet"):
        pq.write_table(pa.table({"time": times, "acc": pa.array(signal).cast(pa.decimal128(9, 4))}), path)
    elif name.endswith("npz"):
        np.savez(path, time=times, acc=signal)
    else:
        np.save(path, np.rec.fromarrays([times, signal], names="time,acc"))
    [recording] = open_recordings([path], rate_hz=1000)
    assert recording.duration_s == 60.6
    assert samples(recording) == pytest.approx(signal)


@pytest.mark.parametrize("suffix", READERS)
def test_a_damaged_file_is_refused_on_one_line(tmp_path, suffix):
    (path := tmp_path / f"a{suffix}").write_bytes(np.random.default_rng(0).bytes(999))
    with pytest.raises(InputError, match=rf"^{re.escape(str(path))}: [^\n]+$"):
        open_recordings([path], rate_hz=1000)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_cut_off_mdf_file_is_refused_without_a_traceback(tmp_path):
    mdf(path := tmp_path / "a.mf4")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="can't be read"):
        open_recordings([path])
    gc.collect()


def test_a_cut_off_npy_file_is_refused(tmp_path):
    np.save(path := tmp_path / "a.npy", SIGNAL)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="cut short"):
        open_recordings([path], rate_hz=1000)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    tdms(tmp_path / "a.tdms")
    monkeypatch.setitem(sys.modules, "nptdms", None)
    with pytest.raises(InputError, match=r"needs nptdms: install the extra `formats`"):
        open_recordings([tmp_path / "a.tdms"])


def test_a_stack_of_windows_is_not_taken_for_channels(tmp_path):
    np.savez(tmp_path / "a.npz", windows=np.ones((99, 500)), labels=np.arange(99) % 2)
    with pytest.raises(InputError, match=r"windows has the shape \(99, 500\)"):
        open_recordings([tmp_path / "a.npz"], rate_hz=1000)


def wav_reader(path):
    rate_hz, values = wavfile.read(path)
    full_scale = -np.iinfo(values.dtype).min if values.dtype.kind == "i" else 1
    return rate_hz, values.reshape(len(values), -1)[:, -1] / full_scale


def uff_reader(path):
    record = pyuff.UFF(str(path)).read_sets()
    return 1 / record["abscissa_inc"], record["data"]


def tdms_reader(path):
    channel = nptdms.TdmsFile.read(path)["Layer Data"]["Third Chan"]
    return 1 / channel.properties["wf_increment"], channel[:]


def mdf_reader(path):
    with asammdf.MDF(path) as file:
        return 1000, file.get("ASAM.M.SCALAR.SBYTE.LINEAR_MUL_2").samples


INSTRUMENTS = {
    "16bit-8kHz-stereo.wav": ({}, wav_reader),
    "24bit-16kHz-bext-mono.wav": ({}, wav_reader),
    "32bitIEEE-16kHz-bext-mono.wav": ({}, wav_reader),
    "scipy_test-48000Hz-2ch-64bit-float-le-wavex.wav": ({}, wav_reader),
    "Sample_UFF58_ascii.uff": ({}, uff_reader),
    "Sample_UFF58b_bin.uff": ({}, uff_reader),
    "raw1.tdms": ({"channel": "Third Chan"}, tdms_reader),
    "ASAP2_Demo_V171.mf4": ({"channel": "ASAM.M.SCALAR.SBYTE.LINEAR_MUL_2", "unit": "m/s2"}, mdf_reader),
    "cwru_IR007_0_v5.mat": (
        {"channel": "X105_DE_time", "rate_hz": 12_000},
        lambda path: (12_000, loadmat(path)["X105_DE_time"][:, 0]),
    ),
    "femto_semicolon_noheader.csv": (
        {"rate_hz": 25_600},
        lambda path: (25_600, np.loadtxt(path, delimiter=";", usecols=5)),
    ),
    "picoquake_car_vibration.csv": (
        {"channel": "a_*"},
        lambda path: (2000, np.loadtxt(path, delimiter=",", skiprows=6, usecols=3)),
    ),
    "long_single_header_multi_ch.lvm": (
        {},
        lambda path: (1 / 0.000977, np.loadtxt(path, delimiter="\t", skiprows=22, usecols=3)),
    ),
}


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
@pytest.mark.parametrize("name", INSTRUMENTS)
def test_instruments_files_give_what_another_reader_gives(data, samples, name):
    options, reader = INSTRUMENTS[name]
    recording = open_recordings([data / "formats" / name], **options)[-1]
    rate_hz, values = reader(data / "formats" / name)
    assert recording.rate_hz == pytest.approx(rate_hz)
    np.testing.assert_allclose(samples(recording), values, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("ASAP2_Demo_V171.mf4", {}, "choose with --channel"),
        ("raw1.tdms", {}, "'Seventh Cha': choose with --channel"),
        ("picoquake_car_vibration.csv", {}, "any of 'a_x', 'a_y', 'a_z', 'g_x', 'g_y', 'g_z': choose"),
        ("cwru_IR007_0_v5.mat", {"channel": "*"}, "give --rate"),
        ("femto_semicolon_noheader.csv", {}, "give --rate"),
        ("mat73_testfile1.mat", {}, "holds no signal"),
        ("rigol_DS1052E.csv", {}, "choose with --channel"),
        ("rigol_DS1052E.csv", {"channel": "*"}, "500,000,000 Hz is not one for vibration"),
    ],
)
def test_instruments_files_that_need_a_choice_say_so(data, name, options, cause):
    with pytest.raises(InputError, match=cause):
        open_recordings([data / "formats" / name], **options)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("24bit-16kHz-bext-mono.wav", "2017-10-22T17:36:02"),
        ("Sample_UFF58b_bin.uff", "2016-04-18T13:49:58"),
        ("long_single_header_multi_ch.lvm", "2013-08-30T09:18:17.725441"),
        ("picoquake_car_vibration.csv", "2024-04-21T15:54:46.333682"),
    ],
)
def test_the_start_comes_from_the_file(data, name, start):
    recording = open_recordings([data / "formats" / name], channel="*")[0]
    assert np.datetime64(recording.start_us, "us") == np.datetime64(start)


def test_a_unit_that_is_no_acceleration_is_told_until_a_scale_is_given(data, caplog):
    open_recordings([data / "formats/Sample_UFF58b_bin.uff"], scale=2)
    assert not caplog.text
    open_recordings([data / "formats/Sample_UFF58b_bin.uff"])
    assert "is in Pa" in caplog.text


def test_a_wav_file_that_was_cut_short_says_so(tmp_path, caplog):
    soundfile.write(path := tmp_path / "a.wav", np.sin(np.arange(10_000)), 10_000)
    open_recordings([path], unit="g")
    assert not caplog.text
    path.write_bytes(path.read_bytes()[:10_044])
    assert open_recordings([path])[0].duration_s == 0.5
    assert "cut short" in caplog.text
