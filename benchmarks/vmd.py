"""`vmd` against the VMD packages on PyPI, on real diesel vibration from the folder CRANKWATCH_DATA names.

All start from six evenly spread centres with α = 2000. A peer stops by its own rule, and `vmd` gets a
tolerance with which it takes as many iterations. Times are CPU time, the least of several runs in turns with
the peer, and include all transforms.
"""

import os
from collections import defaultdict
from functools import partial
from pathlib import Path

import fast_vmdpy
import numpy as np
import soundfile
import vmdpy
import vmdrs_py

from crankwatch.operators import vmd
from crankwatch.operators.aligned import aligned
from crankwatch.operators.diagnosis.cosine import cosine_spectrum
from crankwatch.operators.diagnosis.kernel import kernel
from crankwatch.operators.diagnosis.vmd import decompose, spread_centers
from tests.support.harness import least_s, run_parts, scratch
from tests.support.load import write_wav

RATE_HZ, MODES, ALPHA = 10_000, 6, 2000
CYCLES = {1500: 800, 1800: 667, 2300: 522}  # samples in a cycle at each speed
# Other engines' cycles, as stretches of the same recordings. 523, 1229, 1931 and 4099 are prime.
CYCLE_LENGTHS = (500, 522, 523, 667, 800, 1229, 1336, 1707, 1920, 1931, 2048, 2363, 3072, 4099, 4389)
LONG_LENGTHS = (10_007, 30_000, 99_991, 100_000)
PEERS = {"vmdpy": vmdpy.VMD, "fast-vmdpy": fast_vmdpy.VMD, "vmdrs-py": vmdrs_py.VMD}


def recording(rpm):
    path = Path(os.environ["CRANKWATCH_DATA"], f"diesel-vibration/{rpm}.csv")
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(5), encoding="utf-8").T


def ours(signal, iterations, tol=0):
    return vmd(signal, RATE_HZ, modes=MODES, alpha=ALPHA, tol=tol, max_iter=iterations)


def loosest_tolerance(signal, iterations):
    """That with which `vmd` takes so many iterations. With none, it would save the work of testing it."""
    tolerances = [10.0**-digits for digits in range(1, 30)]
    return next((tol for tol in tolerances if ours(signal, iterations, tol).iterations == iterations), 0)


def agreement():
    """vmdpy drops the last sample of an odd length, and returns the iteration before its last.

    It also fills the Nyquist bin, which a mirrored signal leaves empty, with a copy of its neighbour.
    """
    errors = defaultdict(list)
    for rpm, length in CYCLES.items():
        for number, channel in enumerate(recording(rpm)):
            for cycle in channel[: 2 * length].reshape(2, length)[:, : length // 2 * 2]:
                modes, _, centers = vmdpy.VMD(cycle, ALPHA, 0, MODES, 0, 1, 1e-7)
                expected, nyquist = (
                    modes[centers[-1].argsort()],
                    (-1) ** np.arange(len(cycle)) / len(cycle) ** 0.5,
                )
                for dtype in ("float64", "float32"):
                    whole = ours(cycle.astype(dtype), len(centers) - 1).modes - expected
                    rest = whole - np.outer(whole @ nyquist, nyquist)
                    cases = {"all channels": whole, "all channels, less vmdpy's Nyquist tone": rest}
                    for case, difference in (cases | ({} if number else {"first channel": whole})).items():
                        errors[dtype, case].append(np.linalg.norm(difference) / np.linalg.norm(expected))
    print("Relative difference from vmdpy")
    for (dtype, case), found in errors.items():
        print(
            f"  {dtype}, {len(found)} cycles, {case}: median {np.median(found):.0e}, worst {max(found):.0e}"
        )


def speed_up(signal):
    """Print a row, and give the speed-ups in float64 and float32 over the peer with the fastest iteration."""
    long = len(signal) in LONG_LENGTHS
    timed = {}
    for name, peer in PEERS.items():
        if not long or name == "fast-vmdpy":  # the others keep every iteration, which takes gigabytes
            call = partial(peer, signal, ALPHA, 0, MODES, 0, 1, 1e-7)
            iterations = len(call()[2])
            timed[name] = least_s(call, 1 if long else 3), iterations
    name = min(timed, key=lambda name: timed[name][0] / timed[name][1])
    iterations = timed[name][1]
    calls = [partial(PEERS[name], signal, ALPHA, 0, MODES, 0, 1, 1e-7)]
    for typed in signal.astype("f4"), signal:
        calls.append(partial(ours, typed, iterations, loosest_tolerance(typed, iterations)))
    turns = [list(map(least_s, calls, (1, 5, 5))) for _ in range(1 if long else 10)]
    seconds, single, double = np.min(turns, axis=0)
    print(
        f"{len(signal):>7}{iterations:>11}{name:>13}{seconds * 1e3:>9.1f}{single * 1e3:>12.3f}"
        f"{seconds / single:>7.0f}{double * 1e3:>12.3f}{seconds / double:>7.0f}",
        flush=True,
    )
    return seconds / double, seconds / single


def speed():
    if "CRANKWATCH_DATA" in os.environ:
        signal = recording(1500).ravel()
    else:
        print("CRANKWATCH_DATA is not set, so the signal is simulated.")
        signal = soundfile.read(write_wav(scratch() / "a.wav", 0.1))[0]
    print("      N iterations fastest peer       ms  float32 ms  times  float64 ms  times")
    found = np.array([speed_up(signal[:n]) for n in CYCLE_LENGTHS + LONG_LENGTHS])
    for name, ratios in zip(("float64, as the peers", "float32 against their float64"), found.T, strict=True):
        cycles = ratios[: len(CYCLE_LENGTHS)]
        print(
            f"In {name}: {np.median(cycles):.0f} times in the median over cycle lengths, "
            f"{cycles.min():.0f} at the worst of them, {ratios.min():.0f} at the worst of all"
        )


@kernel
def _divide(values, repeats):
    for _ in range(repeats):
        for j in range(len(values)):
            values[j] = values.dtype.type(1.5) / values[j]


def limit():
    """Four updates of a bin need three divisions, so set them beside a loop of nothing but divisions."""
    for dtype in ("float64", "float32"):
        bound = 4096 * 10_000 / least_s(partial(_divide, aligned(np.ones(4096, dtype)), 10_000), 10)
        print(f"A loop of divisions alone, in {dtype}: {bound / 1e9:.1f} billion a second")
        for n in (523, 1920, 1931, 100_000):
            signal = np.random.default_rng(0).normal(size=n).astype(dtype)
            iterate = partial(decompose, cosine_spectrum(signal), spread_centers(MODES), ALPHA, 0, 100)
            kernel_s, whole_s = least_s(iterate, 50), least_s(partial(ours, signal, 100), 50)
            updates = 100 * MODES * n / kernel_s
            print(
                f"  N = {n}: {updates / 1e9:.1f} billion updates a second, {updates / bound:.0%} of that. "
                f"Transforms and checks take {1 - kernel_s / whole_s:.0%} of a call of 100 iterations."
            )


if __name__ == "__main__":
    run_parts(__doc__, speed, limit, agreement)
