"""Speed and memory of the file readers, and the accuracy of speed estimates."""

import os
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import asammdf
import nptdms
import numpy as np
import polars as pl
import pyuff
import soundfile
from scipy.io import savemat

from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.operators.crank.cycle_estimate import estimate_speed
from crankwatch.schemas.config.engine import EngineType
from tests.support.harness import least_s, run_parts, scratch

RATE = 25_600


def noise(seconds):
    return np.random.default_rng(0).normal(0, 0.1, seconds * RATE).astype(np.float32)


def timed(signal, first=0):
    return pl.DataFrame({"time": (first + np.arange(len(signal))) / RATE, "acc": signal})


def write_tdms(path, signal):
    with nptdms.TdmsWriter(path) as file:
        for part in signal.reshape(-1, RATE):
            file.write_segment([nptdms.ChannelObject("rig", "acc", part, {"wf_increment": 1 / RATE})])


def write_mdf(path, signal):
    with asammdf.MDF() as file:
        file.append([asammdf.Signal(signal, np.arange(len(signal)) / RATE, name="acc")])
        file.save(path, overwrite=True)


def write_lvm(path, signal, rows_a_header=None):
    header = "\t\nChannels\t1\t\nY_Unit_Label\tg\t\nX_Value\tacc\tComment\n"
    parts = timed(signal).iter_slices(rows_a_header or len(signal))
    rows = (part.write_csv(separator="\t", include_header=False, float_precision=6) for part in parts)
    path.write_text("LabVIEW Measurement\t\n" + "".join(header + text for text in rows))


def write_uff(path, signal):
    record = {"type": 58, "binary": 1, "func_type": 1, "ordinate_spec_data_type": 12, "abscissa_spacing": 1}
    record |= dict.fromkeys(("rsp_node", "rsp_dir", "ref_node", "ref_dir"), 1)
    record |= {"data": signal.astype(float), "x": np.arange(len(signal)) / RATE}
    path.unlink(missing_ok=True)
    pyuff.UFF(str(path)).write_sets(record | {"orddenom_spec_data_type": 0}, "add")


def as_csv(*columns, **options):
    """A time column and the signal, with these columns added or replaced."""
    return lambda path, x: timed(x).with_columns(columns).write_csv(path, float_precision=6, **options)


ROW = pl.int_range(pl.len())
DATES = pl.datetime(2026, 3, 1) + pl.duration(microseconds=(pl.col("time") * 1e6).round())
DEVICES = (ROW % 2).replace_strict({0: "left", 1: "right"})
THOUSANDS = (pl.col("acc") * 1e5).cast(int).cast(str).str.replace(r"(\d)(\d{3})$", "${1},${2}") + ".5"

# The name of each file ends in its format.
WRITERS = {
    "a.wav": lambda path, x: soundfile.write(path, x, RATE),
    "a.flac": lambda path, x: soundfile.write(path, x, RATE),
    "plain.csv": as_csv(),
    "decimal commas.csv": as_csv(separator=";", decimal_comma=True),
    "spaces.csv": as_csv(pl.format("  {}", pl.col("acc")).alias("acc"), separator=" ", quote_style="never"),
    "ISO dates.csv": as_csv(DATES.alias("time")),
    "day first.csv": as_csv(DATES.alias("time"), datetime_format="%d.%m.%Y %H:%M:%S%.6f"),
    "thousands.csv": as_csv(THOUSANDS.alias("acc")),
    "sparse rpm.csv": as_csv(pl.when(ROW % 2560 == 0).then(1500).alias("rpm")),
    "two devices.csv": as_csv(DEVICES.alias("device"), (ROW // 2 / RATE).alias("time")),
    "a.lvm": write_lvm,
    "segments.lvm": partial(write_lvm, rows_a_header=2560),
    "a.parquet": lambda path, x: timed(x).write_parquet(path),
    "a.npy": np.save,
    "a.npz": lambda path, x: np.savez(path, x=x, fs=RATE),
    "a.mat": lambda path, x: savemat(path, {"x": x, "fs": RATE}),
    "a.tdms": write_tdms,
    "a.mf4": write_mdf,
    "a.uff": write_uff,
}


def read_through(path):
    path.touch()  # or the last parse of a text file would serve again
    for recording in open_recordings([path], rate_hz=RATE, scale=1, channel="*"):
        for _ in recording.messages(frame_s=5):
            pass


def readers():
    folder = scratch()
    print("Times real time at 25.6 kHz, for 20 s and for 200 s, and the MB held for 200 s")
    for name, write in WRITERS.items():
        path, figures = folder / name, []
        for seconds in (20, 200):
            write(path, noise(seconds))
            figures.append(seconds / least_s(partial(read_through, path), 2))
        tracemalloc.start()
        read_through(path)
        figures.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
        path.unlink()
        print(f"{name:20}", *(f"{figure:9,.0f}" for figure in figures))


def estimates():
    data = Path(os.environ["CRANKWATCH_DATA"])
    diesel = [
        recording
        for rpm in (1500, 1800, 2300)
        for recording in open_recordings([data / f"diesel-vibration/{rpm}.csv"], rate_hz=10_000, rpm=rpm)
    ]
    petrol = open_recordings([data / "petrol-sound/recordings.csv"])
    print("\nSpeed from stretches of 2 s")
    for name, recordings, rpm_range in [("diesel", diesel, (1000, 2600)), ("petrol", petrol, (1000, 3300))]:
        found = [
            (estimate_speed(frame.samples, frame.rate_hz, rpm_range, EngineType()).rpm, frame.rpm)
            for recording in recordings
            for frame in recording.messages(frame_s=2)
            if len(frame.samples) == 2 * frame.rate_hz
        ]
        errors = [abs(rpm / stated - 1) for rpm, stated in found if rpm]
        print(f"{name}: sure of {len(errors)} of {len(found)}, worst error {max(errors):.2%}")


def write_large(path):
    minute = noise(60)
    with path.open("wb") as raw:
        if path.suffix == ".wav":
            with soundfile.SoundFile(raw, "w", RATE, 1, "FLOAT") as file:
                for _ in range(int(2e9 / minute.nbytes) + 1):
                    file.write(minute)
        first = 0
        while path.suffix == ".csv" and raw.tell() < 2e9:
            raw.write(timed(minute, first).write_csv(include_header=not first, float_precision=6).encode())
            first += len(minute)


def large():
    """The memory of `crankwatch analyze` on a WAV and a CSV file of 2 GB each."""
    folder = scratch()
    # A child's peak starts at its parent's, so a small process stands between.
    peak = "import os, subprocess, sys; print(*os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2][:3])"
    for path in (folder / "large.wav", folder / "large.csv"):
        write_large(path)
        command = [Path(sys.executable).with_name("crankwatch"), "analyze", path, "--rpm", "1600", "--out"]
        done = subprocess.run([sys.executable, "-c", peak, *command, f"{path}.out"], stdout=subprocess.PIPE)
        user_s, system_s, peak_kb = map(float, done.stdout.split()[-3:])
        windows = pl.scan_parquet(f"{path}.out/windows/**/*.parquet").select(pl.len()).collect().item()
        size_gb, spent_s = path.stat().st_size / 1e9, user_s + system_s
        print(f"{path.name}: {size_gb:.2f} GB, {windows:,} windows, {spent_s:.0f} s, {peak_kb / 977:.0f} MB")
        path.unlink()


if __name__ == "__main__":
    run_parts(__doc__, readers, estimates, large)
