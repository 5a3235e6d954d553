import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crankwatch.operators.summary import Summary
from crankwatch.schemas.packing import pack, unpack
from crankwatch.schemas.signals import SECOND, ClockStep
from crankwatch.schemas.tables import to_arrow
from crankwatch.schemas.tables.signal import WindowRow
from crankwatch.schemas.tables.summaries import MinuteRow


def window(start_s, *, channel="a", label=None, rms=1.0, duration=0.5):
    quality = "invalid" if rms is None else "ok"
    start = round(start_s * SECOND)
    return WindowRow(
        "e", channel, start, duration, "cycle", 1500, None, rms, quality, None, label, None, None, None
    )


def summarise(windows):
    summary, rows = Summary("e"), []
    rows += summary.add(windows)
    rows += summary.flush()
    return rows


any_windows = st.lists(
    st.builds(
        window,
        st.integers(0, 200),
        channel=st.sampled_from("ab"),
        label=st.sampled_from([None, "healthy", "misfire"]),
        rms=st.none() | st.integers(0, 50).map(float),
    ),
    min_size=1,
    max_size=40,
)


@given(any_windows)
def test_minutes_add_up_to_the_windows_in_any_order(windows):
    key = ["channel", "minute", "label"]
    minutes = pl.DataFrame(to_arrow(MinuteRow, summarise(windows))).filter(pl.col("windows") > 0)
    valid = pl.col("windows") - pl.col("impaired")
    got = minutes.group_by(key).agg(
        pl.sum("windows", "analysed"),
        pl.max("rms_max"),
        (pl.col("rms") * valid).sum().round(2),
        pl.min("start"),
    )
    expected = (
        pl.DataFrame(to_arrow(WindowRow, windows))
        .with_columns(minute=pl.col("start").dt.truncate("1m"))
        .group_by(key)
        .agg(pl.len(), pl.sum("duration"), pl.max("rms").alias("max"), pl.sum("rms"), pl.min("start"))
    )
    assert got.sort(key).rows() == expected.sort(key).rows()


@given(any_windows)
def test_batching_and_checkpoints_change_nothing(windows):
    summary, rows = Summary("e"), []
    for each in windows:
        rows += summary.add([each])
        summary = unpack(pack(summary), Summary)
    rows += summary.flush()
    assert rows == summarise(windows)


def test_an_engine_that_sends_bursts_runs_between_them():
    rows = summarise([window(burst * 600 + step / 2) for burst in range(7) for step in range(4)])
    assert sum(row.analysed for row in rows) == 14
    assert sum(row.running for row in rows) == pytest.approx(3602)


def test_a_stop_a_long_silence_and_a_late_window_add_no_running_time():
    summary, rows = Summary("e"), []
    rows += summary.add([window(0), window(0.5), window(1), window(0.1), window(1.5)])
    rows += summary.stopped(3 * SECOND)
    assert sum(row.windows for row in rows) == 5
    rows += summary.add([window(600), window(9000)])
    rows += summary.flush()
    assert sum(row.running for row in rows) == pytest.approx(3)


def steady(start_s, end_s, label=None):
    return [window(step / 2, label=label) for step in range(2 * start_s, 2 * end_s)]


def running_s(rows, label=None):
    return pytest.approx(sum(row.running for row in rows if row.label == label))


@given(st.permutations(range(6)))
def test_each_second_runs_once_in_any_order(order):
    assert running_s(summarise([each for part in order for each in steady(50 * part, 50 * part + 50)])) == 300


def test_a_backlog_takes_its_running_time_from_the_label_that_was_given_the_pause():
    rows = summarise(steady(0, 60, "healthy") + steady(180, 300, "healthy") + steady(60, 180, "misfire"))
    assert (running_s(rows, "healthy"), running_s(rows, "misfire")) == (180, 120)


def test_a_stop_that_only_a_backlog_shows_is_taken_back():
    summary = Summary("e")
    rows = summary.add(steady(0, 60) + steady(180, 300) + steady(60, 90))
    for t_s in range(90, 150):
        rows += summary.stopped(t_s * SECOND)
    rows += summary.add(steady(150, 180) + steady(300, 310)) + summary.flush()
    assert running_s(rows) == 250


def test_a_backlog_between_live_windows_adds_few_rows():
    pairs = zip(steady(90_000, 90_300), steady(0, 300), strict=True)
    rows = summarise([each for pair in pairs for each in pair])
    assert (running_s(rows), len(rows) <= 15) == (600, True)


def test_time_that_a_clock_repeats_runs_twice():
    summary = Summary("e")
    rows = summary.add(steady(0, 300)) + summary.set_back(ClockStep("e", "a", 60 * SECOND, 300 * SECOND))
    assert running_s(rows + summary.add(steady(60, 120)) + summary.flush()) == 360


def test_a_channel_that_dies_is_summarised_while_the_others_go_on():
    summary, rows = Summary("e"), []
    rows += summary.add([window(0, channel="dead"), window(1), window(61)])
    assert {row.channel for row in rows} == {"dead", "a"}


@given(st.permutations(range(12)))
def test_bursts_run_as_long_in_any_order(order):
    assert running_s(summarise([window(1800 * burst) for burst in order])) == 11 * 1800 + 0.5


@pytest.mark.parametrize("first", [[], [window(0)]])
def test_late_bursts_do_not_run_on_through_a_stop_that_came_before_them(first):
    summary = Summary("e")
    rows = summary.add(first) + summary.stopped(9100 * SECOND) + summary.add([window(10_000)])
    rows += summary.add([window(8000), window(9000)]) + summary.flush()
    assert running_s(rows) == 1001 + len(first) / 2
