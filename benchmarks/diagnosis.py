"""What a window's diagnosis costs, how near the live path stays to full VMD, and what calibration gains.

The real recordings come from the folder that CRANKWATCH_DATA names, and MiniRocket from PEER_PYTHON.
"""

from functools import cache

import numpy as np
from msgspec.structs import replace

from benchmarks.peers import minirocket, ours, timed
from crankwatch.lab.calibration.ivmd import calibrate, effect, plain, spread_sample
from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.lab.training.examples import usable_windows
from crankwatch.lab.training.train import choose_features, train
from crankwatch.operators import vmd
from crankwatch.operators.diagnosis.diagnoser import Diagnoser
from crankwatch.operators.diagnosis.features import compute_features, feature_names
from crankwatch.schemas.config.fleet_file import Fleet
from tests.support.harness import run_parts
from tests.support.labelled_sets import data_path, real, simulated
from tests.support.tones import tones

LENGTHS = (439, 1336, 1920, 1931, 2053, 4389, 8779)  # 7,000 to 350 rpm at 25.6 kHz; four are prime


def cost():
    examples = simulated(range(4), [1600], 2)
    signal = np.concatenate([window.samples for window in examples.windows[::5]])
    print(
        f"{'µs a window, in batches of 200, at N =':<40}"
        + "".join(f"{n:>7}" for n in LENGTHS)
        + "  alone at 1920"
    )
    for method in ("hybrid", "ivmd-rf", "wavelet-mlp"):
        diagnoser, row = Diagnoser(train(examples.windows, examples.labels, method=method)), []
        for n, count in [*((n, 200) for n in LENGTHS), (1920, 1)]:
            batch = [
                replace(examples.windows[0], samples=signal[i * 1920 : i * 1920 + n]) for i in range(count)
            ]
            row.append(1e6 * min(timed(diagnoser.diagnose, batch)[1] for _ in range(5)) / count)
        print(f"  {method:<38}" + "".join(f"{us:>7.0f}" for us in row), flush=True)


def against_minirocket():
    """From samples to label, on the same simulated windows."""
    known, held = simulated(range(2), [1600], 2), simulated(range(2, 6), [1600], 2)
    us, their_us = (1e6 * run(known, held).guessing_s / len(held.windows) for run in (ours, minirocket))
    print(f"A diagnosis: {us:.0f} µs. MiniRocket's: {their_us:.0f} µs. Ratio {their_us / us:.0f}.")


@cache
def sets():
    diesel = open_recordings([data_path("diesel-vibration/recordings.csv")])
    return {
        "simulated diesel": simulated(range(4), [1600], 2).windows,
        "diesel-vibration": usable_windows(diesel, Fleet()),
        "petrol-sound": real("petrol-sound").windows,
        "compressor": real("compressor", "train").windows,
    }


def tolerance():
    print("Live path against vmd, median and 90th percentile: centres in % of the rate, energies in dB")
    for name, windows in sets().items():
        settings, sample = choose_features(windows, "hybrid"), spread_sample(windows)
        features, names, count = (
            compute_features(settings, sample),
            feature_names(settings),
            len(settings.centers_hz),
        )
        centers, energies = (
            features[:, :count],
            features[:, [names.index(f"mode{k + 1}_energy") for k in range(count)]],
        )
        start = {"centers": settings.centers_hz, "alpha": settings.alpha}
        full = [vmd(window.samples - window.samples.mean(), window.rate_hz, **start) for window in sample]
        off = 100 * abs(centers - [result.centers for result in full]) / settings.rate_hz
        decibels = abs(10 * np.log10(energies / [result.modes.var(axis=1) for result in full]))
        figures = np.percentile([off, decibels], [50, 90], axis=(1, 2)).T.ravel()
        print(f"  {name:<18}" + "".join(f"{figure:>7.2f}" for figure in figures), flush=True)


def calibration():
    print("Calibration: mean iterations and aliasing ratio of IVMD, then of VMD from 0 Hz")
    for name, windows in {"the paper's tones": tones(), **sets()}.items():
        found = calibrate(windows).decomposition
        effects = "".join("{:>7.0f}{:>6.2f}".format(*effect(windows, s)) for s in (found, plain(found)))
        print(
            f"  {name:<18}α {found.alpha:<7.0f}{effects}   {[round(hz) for hz in found.centers_hz]}",
            flush=True,
        )


if __name__ == "__main__":
    run_parts(__doc__, cost, against_minirocket, tolerance, calibration)
