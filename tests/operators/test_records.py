import numpy as np
import pytest

from crankwatch.operators.pipeline import Pipeline
from crankwatch.operators.records import Recorder
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.packing import pack, unpack
from crankwatch.schemas.signals import SECOND, Frame, Window
from crankwatch.schemas.tables.records import RecordRow

NOISE = np.random.default_rng(0).standard_normal(50_000, np.float32)
HOUR_S = 3600


def lengths(recorder, seconds, health=1.0):
    """Give windows of half a second at these times, and count those of each record."""
    rows = [recorder.add(Window("e", "x", round(at * SECOND), 1000.0, NOISE[:500]), health) for at in seconds]
    starts = [(row.record / SECOND, row.role) for row in rows if row]
    return {start: starts.count(start) for start in starts}


def test_two_seconds_are_kept_every_six_hours_and_when_health_falls():
    recorder = Recorder()
    day = [hour * HOUR_S + step / 2 for hour in range(24) for step in range(10)]
    assert list(lengths(recorder, day).values()) in ([4] * 4, [4] * 5)
    falling = Recorder()
    assert lengths(falling, np.arange(0, 10, 0.5)) == {(0, "routine"): 4}
    assert lengths(falling, np.arange(10, 20, 0.5), 0.4) == {(10, "alert"): 4}
    assert lengths(falling, np.arange(20, 30, 0.5), 0.1) == {(20, "alert"): 4}
    assert not lengths(falling, np.arange(30, 40, 0.5), 0.4)


def test_a_gap_ends_a_record_and_a_backlog_between_live_windows_adds_few():
    live = np.arange(0, 50, 0.5) + 100 * HOUR_S
    assert list(lengths(Recorder(), np.column_stack([live, live - 48 * HOUR_S]).ravel()).values()) == [1] * 4


def test_a_record_that_a_bursts_end_cuts_short_is_taken_again():
    bursts = [600 * burst + step / 2 for burst in range(5) for step in range(3)]
    assert lengths(Recorder(), bursts[2:]) == {(1, "routine"): 1, (600, "routine"): 3}


def test_a_checkpoint_in_mid_record_holds_no_signal_and_goes_on():
    recorder = Recorder()
    lengths(recorder, [0, 0.5])
    assert len(saved := pack(recorder)) < 60
    assert lengths(unpack(saved, Recorder), [1, 1.5, 2]) == {(0, "routine"): 2}


def test_the_rows_of_a_record_join_into_the_signal_that_was_sent():
    pipeline = Pipeline(Fleet())
    pipeline.push(Frame("e", "x", 10**15, 10_000.0, NOISE, rpm=1490.0))
    rows = [row for row in pipeline.finish() if isinstance(row, RecordRow)]
    joined = np.concatenate([row.samples for row in rows if row.record == rows[0].record])
    assert 20_000 <= len(joined) < 21_000
    assert joined == pytest.approx(NOISE[: len(joined)], rel=1 / 4000)
