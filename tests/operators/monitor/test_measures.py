import numpy as np
import pytest
from msgspec.structs import astuple
from scipy import signal, stats

from crankwatch.operators.conditions import Conditions
from crankwatch.operators.monitor.blocks import Meter
from crankwatch.operators.monitor.measures import bands, catalog, detail, pattern, spectrum
from crankwatch.operators.monitor.measures.broadband import Squares
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.config.monitoring import Limit, Limits
from crankwatch.schemas.signals import Window
from crankwatch.schemas.tables.alerts import BroadbandRow
from tests.support.rig import Rig


def blocks_of(windows, rate, cut="cycle", unbroken_s=0.0):
    """A block for each window."""
    meter, blocks = Meter(unbroken_s=unbroken_s), []
    for samples in windows:
        window = Window("e", "x", 0, rate, samples, cut=cut)
        blocks.append(meter.begin(window, Conditions(0, None, None), 0, None))
        meter.add(window, blocks[-1])
    return blocks


@pytest.mark.parametrize(
    ("rate", "size", "gain"),
    [(25_600, 1920, 1), (25_600, 1931, 1e-6), (10_000, 523, 1), (96_000, 9, 1), (200_000, 100_001, 1e6)],
)
def test_measures_match_plain_filters_across_windows(rate, size, gain):
    samples = (gain * (np.random.default_rng(size).laplace(size=3 * size) + 9.8)).astype(np.float32)
    out, last = (
        blocks_of(samples.reshape(3, size), rate, unbroken_s=1)[-1].sums,
        samples[-size:].astype(float),
    )
    assert out[catalog.LEVEL] == pytest.approx(10 * np.log10(last.var()))
    assert out[catalog.IMPULSIVENESS] == pytest.approx(10 * np.log10(stats.kurtosis(last, fisher=False)))
    for hz, level in zip(catalog.BANDS_HZ, out[catalog.BANDS], strict=True):
        if hz > 0.45 * rate:
            assert np.isnan(level)
            continue
        angle = 2 * np.pi * hz / rate
        width = np.sin(angle) / (2 * bands.SHARPNESS)
        sections = [np.array([width, 0, -width, 1 + width, -2 * np.cos(angle), 1 - width]) / (1 + width)] * 2
        assert abs(signal.sosfreqz(sections, [hz], fs=rate)[1][0]) == pytest.approx(1)
        band = signal.sosfilt(sections, samples.astype(float))[-size:]
        assert level == pytest.approx(10 * np.log10(np.mean(band**2) + 1e-4 * last.var()), abs=2e-3)


@pytest.mark.parametrize(("rate", "size"), [(25_600, 1920), (25_600, 1931), (5_000, 15), (200_000, 15_001)])
def test_broadband_matches_plain_filters_across_windows(rate, size):
    samples = np.random.default_rng(size).normal(size=3 * size).astype(np.float32)
    squares = blocks_of(samples.reshape(3, size), rate, unbroken_s=1)[-1].squares
    low, high = (signal.butter(*one, fs=rate, output="sos") for one in ((4, 1000, "low"), (3, 2, "high")))
    acceleration = signal.sosfilt(np.vstack([low, high]), samples.astype(float))
    velocity = signal.lfilter([0.5 / rate] * 2, [1, -1], acceleration)
    assert squares.acceleration == pytest.approx(np.sum(acceleration[-size:] ** 2), rel=1e-3)
    lost = 0.555 * (0.5 / rate) ** 2 * squares.acceleration  # by the trapezoid rule
    assert squares.velocity == pytest.approx(np.sum(velocity[-size:] ** 2) + lost, rel=1e-3)


def broadband_of(hz, rate, size, windows, cut):
    samples = 9.8 + 3 * np.sqrt(2) * np.sin(2 * np.pi * hz * np.arange(size * windows) / rate + 1)
    squares = Squares()
    for block in blocks_of(samples.astype(np.float32).reshape(windows, size), rate, cut):
        squares.add(*astuple(block.squares))
    return squares.rms()


@pytest.mark.parametrize(
    ("hz", "rate", "size", "windows", "cut"),
    [
        (5, 25_600, 2560, 50, "fixed"),
        (57, 10_000, 1000, 30, "fixed"),
        (500, 25_600, 1931, 9, "cycle"),
        (25, 25_600, 2048, 1, "cycle"),
    ],
)
def test_broadband_of_a_sine_is_its_integrals(hz, rate, size, windows, cut):
    omega = 2 * np.pi * hz
    acceleration, velocity, displacement = broadband_of(hz, rate, size, windows, cut)
    assert (acceleration, velocity) == pytest.approx((3, 3e3 / omega), rel=0.02)
    if hz < 500:  # else it is a third of a micrometre, and lost in the filter's start
        assert displacement == pytest.approx(3e6 / omega**2, rel=0.02)


@pytest.mark.parametrize(("hz", "rate"), [(100, 1000), (250, 1000), (400, 1000), (8, 20), (4.4, 10)])
def test_velocity_holds_near_the_top_of_the_band_at_low_rates(hz, rate):
    acceleration, velocity, _ = broadband_of(hz, rate, 10 * rate, 6, "fixed")
    assert (acceleration, velocity) == pytest.approx(
        (3, 3e3 / (2 * np.pi * hz)), rel=0.03 if rate > 10 else 0.07
    )


def test_each_order_is_the_velocity_of_its_sine():
    turns, total = 2 * np.arange(1931) / 1931, spectrum.SpectrumSum()
    samples = 9.8 + sum(a * np.sin(2 * np.pi * k * turns + k) for k, a in ((0.5, 1), (1, 4), (2, 3), (3, 9)))
    total.add(Window("e", "x", 0, 1931 / 0.08, samples.astype(np.float32), 1500))
    velocities = [1e3 * a / 2**0.5 / (2 * np.pi * 25 * k) for k, a in ((0.5, 1), (1, 4), (2, 3))]
    assert 10 ** (np.array(total.orders_db()) / 20) == pytest.approx(velocities, rel=0.02)


@pytest.mark.parametrize(
    ("rate", "size"), [(3000, 64), (3000, 65), (25_600, 1931), (25_600, 2048), (1e5, 70_000)]
)
def test_the_narrow_bands_share_the_lines_of_a_plain_transform(rate, size):
    samples, padded = (
        np.random.default_rng(size).laplace(size=size).astype("f4"),
        2 ** int(np.ceil(np.log2(size))),
    )
    detail.add_powers(samples, rate, powers := np.zeros(len(detail.DETAIL_HZ) + 2))
    lines, hz = abs(np.fft.rfft(np.diff(samples), padded)[1:]) ** 2, np.fft.rfftfreq(padded, 1 / rate)[1:]
    shares = (1 - 6 * abs(np.log2(hz / detail.DETAIL_HZ[:, None]))).clip(0)
    assert powers[1:-1] == pytest.approx(shares @ lines, rel=1e-3, abs=1e-6)


def test_the_detail_shows_a_resonance_and_not_a_tilt():
    def shape(*transfer):
        total = spectrum.SpectrumSum()
        for noise in np.random.default_rng(0).standard_normal((8, 8000)):
            total.add(Window("e", "x", 0, 25_600, signal.lfilter(*transfer, noise).astype(np.float32)))
        return total.detail_db(25_600)

    assert np.nanmax(abs(shape([5], [1, -0.9]) - shape([1], [1]))) < 0.5
    assert detail.DETAIL_HZ[np.nanargmax(shape(*signal.iirpeak(3200, 10, 25_600)))] == pytest.approx(3200)


@pytest.mark.parametrize(("hz", "gain"), [(0.5, 1 / 64), (2, 0.707), (1000, 0.707), (4000, 0.003)])
def test_broadband_runs_from_2_to_1000_hz(hz, gain):
    assert broadband_of(hz, 25_600, 2560, 90, "fixed")[0] == pytest.approx(3 * gain, rel=0.03, abs=0.01)


def test_limits_need_no_baseline_and_clear_with_hysteresis():
    free = Rig()
    free.run(30)
    usual = free.table(BroadbandRow)[-1].acceleration
    limits = Limits(acceleration_m_s2=Limit(0.97 * usual, 1.15 * usual))
    rig = Rig(fleet=Fleet(types={"t": TypeSettings(limits=limits)}, engines={"g1": Engine("t")}))
    rig.run(10, 1.05)
    rig.run(10, 1.25)
    rig.run(60, 0.94)
    assert rig.events == [("limit", "raised", "warning"), ("limit", "escalated", "critical")]
    assert f"above the limit of {1.15 * usual:g} m/s²" in rig.alerts[1].message
    rig.run(40, 0.8)
    assert rig.events[2:] == [("limit", "cleared", "critical")]


def impacts(angles, turn, rng):
    size = 2000
    age = (np.arange(size)[:, None] - (np.array(angles) + turn) / 720 * size) % size
    return (rng.standard_normal(size) * (0.03 + np.exp(-age / 25).sum(axis=1))).astype(np.float32)


def traced(angles, turn, template=None, slip=0):
    tracing, rng = pattern.PatternSum(template), np.random.default_rng(turn)
    for cycle in range(20):
        tracing.add(impacts(angles, turn + slip * cycle, rng))
    return tracing.mean()


def test_a_pattern_shows_one_moved_impact_wherever_the_cycle_is_cut():
    template = traced([0, 100, 330, 400, 610], 0)
    assert abs(traced([0, 100, 330, 400, 610], 211, template) - template).max() < 7
    assert abs(traced([0, 100, 326, 400, 610], 211, template) - template).max() > 10


@pytest.mark.parametrize("gain", [1e-6, 1, 1e6])
def test_a_pattern_is_the_energy_of_the_third_difference_around_the_cycle(gain):
    samples = (gain * np.random.default_rng(0).laplace(size=8 * pattern.BINS)).astype(np.float32)
    energies = (np.diff(samples, 3, prepend=samples[-3:]) ** 2).reshape(pattern.BINS, -1).sum(axis=1)
    pairs = energies + np.roll(energies, -1)
    levels = 10 * np.log10(pairs + 0.01 * pairs.mean())
    turned, sums = np.roll(levels - levels.mean(), -40).astype(np.float32), np.zeros(pattern.BINS, np.float32)
    assert pattern.add_cycle(samples, samples[-3:].copy(), turned, sums) == pytest.approx(pattern.BINS + 40)
    assert sums == pytest.approx(turned, abs=1e-3)


def test_a_wrong_speed_gives_no_pattern():
    assert traced([0, 100, 330, 400, 610], 0, slip=3) is None
