import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

from crankwatch.common.errors import InputError
from crankwatch.operators import vmd
from crankwatch.operators.diagnosis.cosine import cosine_spectrum, waveforms

RATE = 25_600


def tones(n, *hz):
    return sum(np.cos(2 * np.pi * f * np.arange(n) / RATE + i) for i, f in enumerate(hz))


def textbook(signal, centers, alpha, tol, max_iter, tau):
    """The paper's algorithm 1, on the complex spectrum of the mirrored signal."""
    n = len(signal)
    spectrum, omega = np.fft.fft(np.r_[signal, signal[::-1]])[:n], np.arange(n) / (2 * n)
    modes, dual, centers = np.zeros((len(centers), n), complex), np.zeros(n, complex), np.array(centers)
    iterations, change = 0, np.inf
    while iterations < max_iter and not change < tol:
        before, iterations = modes.copy(), iterations + 1
        for k in range(len(centers)):
            modes[k] = (spectrum - modes.sum(0) + modes[k] + dual / 2) / (
                1 + alpha * (omega - centers[k]) ** 2
            )
            centers[k] = np.average(omega, weights=abs(modes[k]) ** 2)
        dual += tau * (spectrum - modes.sum(0))
        if iterations > 1:
            change = ((abs(modes - before) ** 2).sum(1) / (abs(before) ** 2).sum(1)).sum()
    order = centers.argsort()
    return np.fft.irfft(modes[order], 2 * n)[:, :n], centers[order], iterations


@given(st.integers(8, 1300), st.integers(1, 7), st.sampled_from([0, 0.5]), st.sampled_from([0, 1e-4, 1e-7]))
def test_it_is_the_published_algorithm(n, count, tau, tol):
    signal = np.random.default_rng(n).normal(0.3, 1, n)
    start = np.arange(count) / (2 * count)

    result = vmd(signal, RATE, modes=count, alpha=2000, tol=tol, max_iter=60, tau=tau)

    modes, centers, iterations = textbook(signal, start, 2000, tol, 60, tau)
    assert result.iterations == iterations
    np.testing.assert_allclose(result.modes, modes, atol=1e-7)
    np.testing.assert_allclose(result.centers, centers * RATE, atol=1e-4)


def test_it_is_the_published_algorithm_on_real_cycles_in_float32(data):
    path = data / "diesel-vibration/1800.csv"
    cycle = np.loadtxt(path, delimiter=",", skiprows=1, usecols=0, max_rows=667, encoding="utf-8")
    modes, _, iterations = textbook(cycle, np.arange(6) / 12, 2000, 1e-7, 500, 0)

    result = vmd(cycle.astype(np.float32), 10_000, modes=6, alpha=2000, tol=0, max_iter=iterations)

    assert np.linalg.norm(result.modes - modes) < 1e-4 * np.linalg.norm(modes)


@given(st.integers(1, 10), st.integers(1, 7000) | st.sampled_from([255, 256, 512, 513, 1024, 6143, 6144]))
def test_the_transforms_are_scipys(rows, n):
    given = np.random.default_rng(n).normal(size=(rows, n))
    for dtype, error in ("f8", 1e-12), ("f4", 1e-5):
        own = given.astype(dtype)
        np.testing.assert_allclose(waveforms(own), fft.idct(given, norm="ortho"), atol=error)
        np.testing.assert_allclose(cosine_spectrum(own[0]), fft.dct(given[0], norm="ortho"), atol=error)


@pytest.mark.parametrize(("given_type", "used"), [("f4", "f4"), ("f8", "f8"), ("i2", "f8")])
def test_modes_keep_an_odd_length_and_the_precision(given_type, used):
    result = vmd((100 * tones(1707, 500, 3000)).astype(given_type), RATE, modes=2)
    assert (result.modes.shape, result.modes.dtype) == ((2, 1707), used)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_unit_does_not_matter(dtype):
    signal = tones(1920, 500, 1900, 5000) + np.random.default_rng(0).normal(0, 0.3, 1920)
    first, *others = (vmd((signal * s).astype(dtype), RATE, modes=3) for s in (1, 1e-4, 1000, 1e-25, 1e25))
    for other in others:
        assert other.iterations == first.iterations
        np.testing.assert_allclose(other.centers, first.centers, atol=0.01)


def test_centers_ascend_whatever_order_they_start_in():
    result = vmd(tones(5120, 1900, 2000), RATE, centers=[2000, 1900], alpha=200_000)
    np.testing.assert_allclose(result.centers, [1900, 2000], atol=3)
    assert np.corrcoef(result.modes[0], tones(5120, 1900))[0, 1] > 0.97


def test_dual_ascent_makes_the_modes_add_up():
    signal = tones(1000, 500, 3000)
    slack, tight = (
        vmd(signal, RATE, modes=2, alpha=200, tau=tau, tol=0).modes.sum(0) - signal for tau in (0, 1)
    )
    assert np.linalg.norm(tight) < np.linalg.norm(slack) / 5


def test_silence_gives_silent_modes_at_once():
    result = vmd(np.zeros(100), RATE, centers=[100, 200])
    assert (result.modes.any(), result.centers.tolist(), result.iterations) == (False, [100, 200], 1)


@pytest.mark.parametrize(
    ("signal", "options", "message"),
    [
        ([1, np.nan, 2], {"modes": 1}, "NaN"),
        ([1, np.inf, 2], {"modes": 1}, "infinity"),
        ([[1, 2], [3, 4]], {"modes": 1}, "one row"),
        ([1j, 2], {"modes": 1}, "real"),
        ([], {"modes": 1}, "at least 2"),
        ([1, 2], {}, "number of modes"),
        ([1, 2], {"modes": 2.5}, "number of modes"),
        ([1, 2], {"centers": [20_000]}, "12800 Hz"),
        ([1, 2], {"centers": [100], "modes": 2}, "one for each mode"),
        ([1, 2], {"modes": 1, "alpha": -1}, "above 0"),
    ],
)
def test_bad_input_is_named(signal, options, message):
    with pytest.raises(InputError, match=message):
        vmd(signal, RATE, **options)
