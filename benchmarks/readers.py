"""Speed and memory of the file readers, and the accuracy of speed estimates."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import asammdf
import nptdms
import numpy as np
import polars as pl
import soundfile
from scipy.io import loadmat, savemat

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


def write_lvm(path, signal):
    header = "LabVIEW Measurement\t\n\t\nChannels\t1\t\nY_Unit_Label\tg\t\nX_Value\tacc\tComment\n"
    path.write_text(header + timed(signal).write_csv(separator="\t", include_header=False, float_precision=6))


# How to write each format, and how a library loads all of it at once.
FORMATS = {
    "wav": (lambda path, x: soundfile.write(path, x, RATE), soundfile.read),
    "flac": (lambda path, x: soundfile.write(path, x, RATE), soundfile.read),
    "csv": (lambda path, x: timed(x).write_csv(path, float_precision=6), pl.read_csv),
    "lvm": (write_lvm, lambda path: pl.read_csv(path, separator="\t", skip_lines=5, has_header=False)),
    "parquet": (lambda path, x: timed(x).write_parquet(path), pl.read_parquet),
    "npy": (np.save, np.load),
    "npz": (lambda path, x: np.savez(path, x=x, fs=RATE), lambda path: np.load(path)["x"]),
    "mat": (lambda path, x: savemat(path, {"x": x, "fs": RATE}), loadmat),
    "tdms": (write_tdms, lambda path: nptdms.TdmsFile.read(path)["rig"]["acc"][:]),
    "mf4": (write_mdf, lambda path: asammdf.MDF(path).get("acc")),
}


def read_through(path):
    path.touch()  # or the last parse of a text file would serve again
    for recording in open_recordings([path], rate_hz=RATE, scale=1):
        for _ in recording.messages(frame_s=5):
            pass


def readers():
    folder = scratch()
    print("Format: times real time at 25.6 kHz for 10 s, for 600 s, the library alone for 600 s; MB held")
    for suffix, (write, load) in FORMATS.items():
        path, figures = folder / f"a.{suffix}", []
        for seconds in (10, 600):
            write(path, noise(seconds))
            figures.append(seconds / least_s(lambda path=path: read_through(path)))
        figures.append(600 / least_s(lambda load=load, path=path: load(path)))
        tracemalloc.start()
        read_through(path)
        figures.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
        path.unlink()
        print(f"{suffix:8}", *(f"{figure:9,.0f}" for figure in figures))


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
