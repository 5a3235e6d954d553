import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, stats

from crankwatch.operators import vmd
from crankwatch.operators.diagnosis import envelopes, spectrum
from crankwatch.operators.diagnosis.features import compute_features, feature_names
from crankwatch.schemas.model import HybridFeatures, PaperFeatures, WaveletFeatures
from crankwatch.schemas.signals import Window

RATE = 25_600.0
PRESET = (RATE, (150.0, 1450.0, 1950.0, 2450.0, 4950.0, 7050.0), 6800.0)


def features(settings, samples, rate_hz=RATE):
    row = compute_features(settings, [Window("e", "c", 0, rate_hz, samples.astype(np.float32))])[0]
    named = dict(zip(feature_names(settings), row, strict=True))
    assert len(named) == len(row)
    return named


def cycle(n, turn=0.0):
    """Blows that ring near the preset centres, as harmonics of a cycle of 75 ms, started at any point."""
    rng, orders = np.random.default_rng(0), np.arange(1, 800)
    resonances = sum(1 / (1 + ((orders / 0.075 - hz) / 60) ** 2) for hz in PRESET[1]) + 0.01
    blows = np.exp(-2j * np.pi * np.outer(orders, rng.random(7) + turn)) @ rng.uniform(0.5, 1, 7)
    return np.fft.irfft(np.r_[0, resonances * blows], n, norm="forward")


@pytest.mark.parametrize("n", [1707, 1920])
def test_the_papers_46_features_follow_their_definitions(n):
    signal = cycle(n)
    result = vmd(signal, RATE, centers=PRESET[1])
    expected = {}
    for name, x in [*((f"mode{k + 1}", mode) for k, mode in enumerate(result.modes)), ("signal", signal)]:
        expected[f"{name}_singular_value"] = np.linalg.svd(sliding_window_view(x, 16), compute_uv=False)[0]
        expected[f"{name}_energy"] = np.sum(x**2)
        expected[f"{name}_variance"] = np.var(x)
        expected[f"{name}_rms"] = np.sqrt(np.mean(x**2))
    for k, x in enumerate(result.modes):
        power = fft.dct(x, norm="ortho") ** 2
        bandwidth_hz = (np.ptp(np.flatnonzero(power >= power.max() / 100)) + 1) * RATE / (2 * n)
        expected[f"mode{k + 1}_unit_energy"] = np.sum(x**2) / bandwidth_hz
        expected[f"mode{k + 1}_kurtosis"] = stats.kurtosis(x, fisher=False)
        expected[f"mode{k + 1}_center_hz"] = result.centers[k]

    assert len(expected) == 46
    assert features(PaperFeatures(*PRESET), signal + 9.81) == pytest.approx(expected, rel=1e-3)


def test_wavelet_energy_is_that_below_100_hz():
    t = np.arange(25_600) / RATE
    signal = 2 * np.cos(2 * np.pi * 35 * t) + 5 * np.cos(2 * np.pi * 300 * t)
    by_level = features(WaveletFeatures(RATE, by_level=True), signal)

    assert features(WaveletFeatures(RATE), signal) == {"energy": pytest.approx(2, rel=1e-3)}
    assert sum(by_level.values()) == pytest.approx(2, rel=1e-3)
    assert by_level["detail2_energy"] > 1.5  # 25 to 50 Hz


@given(st.integers(64, 5000))
def test_interpolated_spectra_are_those_at_the_windows_own_harmonics(n):
    signal = np.random.default_rng(n).normal(3, 1, n).astype(np.float32)
    faded = signal - signal.mean()
    rise = np.polyval([-2, 3, 0, 0], (np.arange(16) + 0.5) / 16)
    faded[:16] *= rise
    faded[-16:] *= rise[::-1]
    exact = np.fft.rfft(np.roll(faded, -(n // 2)))[1 : n // 2 - 2] * 2**0.5 / n

    found = spectrum.spectra(
        [signal], np.array([n], float), np.array([16.0]), spectrum.padded_length(n), n // 2
    )

    assert np.linalg.norm(found.view(np.complex64)[0, 1:-2] - exact) < 0.02 * np.linalg.norm(exact)


def test_bands_share_the_bins_at_their_edges():
    above = spectrum.energy_above(np.array([[0, 0, 3, 4, 1, 0, 0, 2]], np.float32))
    energies = spectrum.band_energies(above, np.array([2.0]), np.array([0, 0.5, 1.25, 9]))
    assert energies.tolist() == [[12.5, 13.5, 4]]


@given(st.integers(50, 300))
def test_envelope_statistics_follow_their_definitions(n):
    analytic = np.random.default_rng(n).normal(size=(1, 1, 2 * n)).astype(np.float32)
    power = abs(analytic.view(np.complex64)[0, 0].astype(complex)) ** 2
    relative = power / power.mean()
    orders = abs(np.fft.fft(relative**0.5)[1 : envelopes.ORDERS + 1]) / n + envelopes.NOISE
    shape = [1.5 * np.mean(relative**2), np.mean(relative**4) ** (1 / 8), np.mean(relative**0.5)]

    np.testing.assert_allclose(
        envelopes.statistics(analytic, n)[0, 0], [power.mean(), *shape, *orders], rtol=1e-4
    )


@pytest.mark.parametrize("cycle_s", [0.075, None])
@pytest.mark.parametrize("n", [1920, 1931])
def test_the_live_paths_modes_are_near_those_of_vmd(n, cycle_s):
    signal = cycle(n)
    result, found = vmd(signal, RATE, centers=PRESET[1]), features(HybridFeatures(*PRESET, cycle_s), signal)
    for k, mode in enumerate(result.modes):
        assert found[f"mode{k + 1}_center_hz"] == pytest.approx(result.centers[k], abs=0.001 * RATE)
        assert found[f"mode{k + 1}_energy"] == pytest.approx(mode.var(), rel=0.12)
        assert found[f"mode{k + 1}_kurtosis"] == pytest.approx(stats.kurtosis(mode, fisher=False), rel=0.15)


@pytest.mark.parametrize(
    ("n", "turn", "rate_hz", "kinds"),
    [
        pytest.param(1920, 0.37, RATE, ("mode", "band", "orders"), id="cut at another crank angle"),
        pytest.param(3600, 0, 48_000.0, ("mode", "band", "orders"), id="at a higher sample rate"),
        pytest.param(1861, 0, RATE, ("orders",), id="three percent faster"),
    ],
)
def test_default_features_of_a_cycle_stay_the_same(n, turn, rate_hz, kinds):
    settings = HybridFeatures(*PRESET, 0.068)
    before, after = features(settings, cycle(1920)), features(settings, cycle(n, turn), rate_hz)
    for kind in kinds:
        changes = [abs(np.log(after[name] / before[name])) for name in before if name.startswith(kind)]
        assert np.median(changes) < 0.05


def test_the_papers_features_are_those_at_the_models_rate():
    settings = PaperFeatures(*PRESET)
    converted, own = features(settings, cycle(3840), 2 * RATE), features(settings, cycle(1920))
    for name in own:  # a bandwidth jumps when a far bin crosses 1% of the peak
        assert converted[name] == pytest.approx(own[name], rel=0.3 if "unit_energy" in name else 0.05)
