import numpy as np
import pytest

from crankwatch.common.errors import InputError
from crankwatch.lab.calibration.ivmd import aliasing_ratio, calibrate, effect, plain
from crankwatch.schemas.signals import Window
from tests.support.tones import tones


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_the_papers_tones_give_its_centres_and_penalty(scale):
    (window,) = tones()
    window.samples *= scale

    found = calibrate([window]).decomposition

    assert found.centers_hz == pytest.approx([150, 1450, 1950, 2450, 4950, 7050], abs=100)
    assert 6000 <= found.alpha <= 8000
    improved, usual = effect([window], found), effect([window], plain(found))
    assert improved.iterations < usual.iterations
    assert improved.aliasing_ratio < usual.aliasing_ratio


def test_every_condition_adds_its_peaks_at_the_lowest_rate():
    def tone(hz, rate_hz):
        return Window(
            "e", "c", 0, rate_hz, np.cos(2 * np.pi * hz * np.arange(2000) / rate_hz, dtype=np.float32)
        )

    found = calibrate([tone(1020, 10_000), tone(3000, 48_000)] * 150).decomposition

    assert found.rate_hz == 10_000
    assert found.centers_hz == pytest.approx([1020, 3000], abs=40)


def test_the_aliasing_ratio_is_the_mean_share_of_overlap():
    assert aliasing_ratio(np.array([[1, 1, 1, 1, 0.01, 0], [0, 0, 0, 1, 1, 0]])) == (1 / 4 + 1 / 2) / 2


def test_silence_is_refused():
    with pytest.raises(InputError, match="flat"):
        calibrate([Window("e", "c", 0, 1000, np.zeros(500, np.float32))])
