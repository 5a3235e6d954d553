from hypothesis import given
from hypothesis import strategies as st

from crankwatch.operators.context_log import ContextLog
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.signals import SECOND, Context
from crankwatch.schemas.tables.signal import ContextRow

T_US = 1_772_352_000 * SECOND


def test_the_pipeline_stores_each_reading_once_in_ten_seconds():
    pipeline = Pipeline(Fleet())
    for second in range(20):
        readings = {"kw": 300 + second, "exhaust_c": {"A1": 480}, "values": {"oil_kpa": 410}}
        pipeline.push(Context("g", T_US + second * SECOND, **readings))
    rows = [(row.time - T_US, row.name, row.value) for row in pipeline.finish() if type(row) is ContextRow]
    assert sorted(rows) == [
        (second * SECOND, name, value)
        for second in (0, 10)
        for name, value in [("exhaust_c.A1", 480), ("kw", 300 + second), ("oil_kpa", 410)]
    ]


@given(st.lists(st.booleans(), min_size=200, max_size=200))
def test_a_backlog_between_live_readings_and_a_repeat_of_both_are_stored_once(turns):
    live, backlog = iter(range(9000, 9200)), iter(range(200))
    seconds, log = [next(live if turn else backlog) for turn in turns], ContextLog()
    rows = [row for second in seconds * 2 for row in log.add(Context("g", second * SECOND, kw=1))]
    assert [row.time // SECOND for row in rows] == [second for second in seconds if second % 10 == 0]


def test_ever_new_names_take_bounded_memory():
    log = ContextLog()
    for number in range(2000):
        log.add(Context("g", T_US, values={str(number): 1}))
    assert len(log.stored) < 1000
