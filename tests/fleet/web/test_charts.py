import numpy as np
import pytest

from crankwatch import fleet
from crankwatch.fleet.queries import records
from crankwatch.fleet.web.charts import signals, spectra, svg
from crankwatch.fleet.web.charts.timelines import engine_timeline
from crankwatch.fleet.web.charts.trends import measures, trend_charts
from crankwatch.fleet.web.views import leading_alert, signal_view
from crankwatch.operators.monitor.measures.catalog import NAMES, SHAPE


def peak(line):
    return line.xs[np.argmax(line.ys)], np.max(line.ys)


def test_short_runs_are_marks_of_their_own_and_a_last_fall_shows(plant):
    for week in range(5):
        minutes = range(week * 10_080, week * 10_080 + 3)
        plant.run("a", minutes, health=lambda minute: 0.13 if minute == 40_322 else 1)
    health = engine_timeline(fleet.last(plant.results(engine="a"), "30d"))[0]
    (line,) = health.lines
    assert line.ys[np.isfinite(line.ys)] == pytest.approx([100, 100, 100, 100, 13])
    drawn, dots = svg.paths(health.x, health.y, line.xs, line.ys)
    assert ("L" in drawn, dots.count("M")) == (False, 5)


def test_a_chart_keeps_its_detail_while_windows_arrive(plant):
    plant.windows("a", range(100))
    engine = plant.results(engine="a")
    fleet.worst_engines(engine)
    plant.windows("a", range(100, 110))
    plant.commit()
    assert len(engine_timeline(engine)[0].lines[0].xs) >= 100


def test_a_band_is_a_ratio_for_levels_and_starts_at_zero_for_distances(plant):
    plant.run("a", range(3))
    edges = dict.fromkeys(NAMES[:SHAPE], (2, 0.5, 8)) | dict.fromkeys(NAMES[SHAPE:], (0, 0, 6))
    edges["the user's own"] = 2, -4, 8
    for name, (expected, _, _) in edges.items():
        plant.measure("a", [1], name, 3, expected=expected, margin=6)
    results = plant.results(engine="a")
    for name, (_, low, high) in edges.items():
        band = trend_charts(results, "measures", name, by_load=False)[0].band
        assert [line.ys.item() for line in band] == [low, high]


def test_a_trend_has_its_margin_or_its_limits(studied):
    worn = studied.results(engine="worn")
    (velocity,) = trend_charts(worn, "broadband", "velocity", by_load=False)
    assert [limit.at for limit in velocity.limits] == [18, 28]
    assert velocity.y.high > 28
    (order,) = trend_charts(worn, "measures", "order 1", by_load=True)
    assert [set(line.ys) for line in (*order.lines, *order.band)] == [{9}, {8}, {6}, {10}]
    assert order.lines[0].xs == pytest.approx(50)
    strengths = trend_charts(worn, "events", "exhaust_valve strength", by_load=False)
    assert [(chart.lines[0].name, *chart.lines[0].ys) for chart in strengths] == [
        ("cylinder A2", 9.5),
        ("cylinder A2", 30),
    ]


def test_bands_are_offered_from_low_to_high(plant):
    bands = [f"level around {band}" for band in ("63 Hz", "700 Hz", "1 kHz", "1.4 kHz", "11 kHz")]
    plant.run("a", range(10))
    for band in reversed(bands):
        plant.measure("a", [5], band, 1)
    assert measures(plant.results(engine="a"))["measures"] == bands


def test_an_alerts_record_shows_its_impact_at_the_right_angle_above_the_baseline(studied):
    worn = studied.results(engine="worn")
    alert = leading_alert(worn) | {"baseline": None}
    view = signal_view(worn, records.entry_for(worn, alert), alert, modes=False)
    assert (view["record"].start, view["baseline"].start) == (studied.time(100.5), studied.time(3))
    _, first, second = view["angles"]
    (angle, strength), (_, before) = map(peak, second.lines)
    assert (angle, strength / before) == (pytest.approx(11, abs=1.5), pytest.approx(3))
    assert peak(first.lines[0])[0] == angle + 360
    assert [(mark.at, mark.label) for mark in second.marks] == [(10, "exhaust valve")]
    assert peak(view["spectra"][1].lines[0]) == (1, pytest.approx(10, rel=0.02))
    fall = signals.waterfall_chart(worn, view["record"], in_orders=False).waterfall
    assert np.diff(fall.rows[:, np.searchsorted(fall.xs, 4000)]) == pytest.approx(9.54, abs=0.1)


def record_of(windows, rate_hz, rpm):
    return records.Record("head", None, "routine", rate_hz, rpm, None, "cycle", windows)


def test_the_spectrum_holds_the_signals_power_and_the_envelope_its_modulation():
    seconds = np.arange(20_000) / 10_000
    samples = (1 + 0.5 * np.sin(2 * np.pi * 87 * seconds)) * np.sin(2 * np.pi * 3000 * seconds)
    record = record_of(np.split(samples, 25), 10_000, 1500)
    hz, density = spectra.density(record)
    assert (hz[0], density.sum() * hz[0]) == (1, pytest.approx(samples.var(), rel=0.001))
    hz, amplitudes = spectra.envelope_spectrum(record)
    assert (hz[amplitudes.argmax()], amplitudes.max()) == (87, pytest.approx(0.5 / 2**0.5, rel=0.001))


def test_an_order_stays_one_line_while_the_speed_changes():
    windows = [np.sin(2 * np.pi * 6 * np.arange(size) / size) for size in range(750, 850, 4)]
    order, velocity = spectra.orders(record_of(windows, 10_000, 1500))
    assert order[velocity.argmax()] == 3
    assert velocity[np.abs(order - 3) > 0.03].max() < 0.01 * velocity.max()
