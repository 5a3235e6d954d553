import heapq
from functools import cache

import msgspec
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.diagnosis.diagnoser import Diagnoser
from crankwatch.operators.engine_state import EngineState
from crankwatch.operators.failures import FAILED
from crankwatch.operators.monitor.monitor import Monitor
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas import limits
from crankwatch.schemas.config.engine import Wheel
from crankwatch.schemas.config.fleet_file import Fleet, TypeSettings
from crankwatch.schemas.messages import make_crank, make_frame
from crankwatch.schemas.packing import pack, unpack
from crankwatch.schemas.signals import SECOND
from crankwatch.schemas.tables import TABLES, to_arrow
from tests.support.load import trained_model

T0 = 1_750_000_000 * SECOND
NOISE = np.random.default_rng(0).normal(size=30_000)


@cache
def model():
    return trained_model(labels=("healthy", "fuel_supply_25"), engines=2)


@cache
def messages():
    streams = []
    for seed, speed in enumerate(["cam", "rpm"]):
        engine = SimulatedEngine(speed, seed=seed, start_us=T0, speed=speed, sensors=["1H", "3H"])
        steps = [(2, 0, "healthy"), (18, 1600, "healthy"), (12, 1600, "fuel_supply_25")]
        streams.append([m for seconds, rpm, c in steps for m in engine.run(seconds, rpm=rpm, condition=c)])
    return list(heapq.merge(*streams, key=lambda message: message.t_us))


def tables(sent, every, *, restarts=False):
    pipeline, rows = Pipeline(Fleet(), model()), []
    for count, message in enumerate(sent, 1):
        pipeline.push(message)
        if count % every == 0:
            rows += pipeline.process()
            if restarts:
                engines = {name: unpack(pack(state), EngineState) for name, state in pipeline.engines.items()}
                pipeline = Pipeline(Fleet(), model(), engines)
    rows += pipeline.finish()
    found = {
        name: to_arrow(kind, [row for row in rows if type(row) is kind]) for name, kind in TABLES.items()
    }
    return {name: sorted(table.to_pylist(), key=str) for name, table in found.items()}


@pytest.mark.parametrize(("every", "restarts"), [(1, False), (97, True)])
def test_batches_and_restarts_change_no_row(every, restarts):
    expected, found = tables(messages(), 10**6), tables(messages(), every, restarts=restarts)
    for name in ("windows", "alerts", "cycles", "features"):
        assert expected[name]
        assert found[name] == expected[name]


@pytest.mark.parametrize(("kind", "step"), [(Monitor, "add"), (Diagnoser, "diagnose")])
def test_a_fault_of_ours_on_one_engine_leaves_the_others_alone(kind, step, monkeypatch, caplog):
    def failing(self, windows, *rest, **options):
        if any(window.engine == "cam" for window in (windows if kind is Diagnoser else [windows])):
            raise ZeroDivisionError
        return real(self, windows, *rest, **options)

    expected, real = tables(messages(), 50), getattr(kind, step)
    monkeypatch.setattr(kind, step, failing)
    found = tables(messages(), 50)
    assert found["windows"] == [row for row in expected["windows"] if row["engine"] == "rpm"]
    assert {(row["topic"], FAILED in row["reason"]) for row in found["rejects"]} == {
        ("crankwatch/cam/#", True)
    }
    assert len(caplog.records) == 1


def test_an_engine_first_heard_through_a_backlog_goes_offline():
    pipeline, rows = Pipeline(Fleet()), []
    for n in range(400):
        pipeline.push(
            make_frame("e", "x", T0 + n * 100_000, 1000, NOISE[50 * n :][:100], rpm=1200), T0 + 60 * SECOND
        )
    for second in range(60, 130):
        rows += pipeline.tick(T0 + second * SECOND, 1)
    assert [row.kind for row in rows if row.table == "alerts"] == ["offline"]


def test_engines_and_channels_past_their_limits_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ENGINES", 2)
    sent = [make_frame(engine, str(n), T0, 1000, NOISE[:100]) for engine in "abc" for n in range(65)]
    found = tables(sent, 10)
    assert len(found["windows"]) == 2 * 64
    assert {row["reason"] for row in found["rejects"]} == {
        "over the limit of 2 engines: list it, or `crankwatch forget` others",
        "over the limit of 64 channels",
    }


@pytest.mark.parametrize("wheel", [None, Wheel(36)])
def test_the_warm_up_judges_teeth_only_for_a_fleet_with_a_wheel(monkeypatch, wheel):
    rows, finish = [], Pipeline.finish
    monkeypatch.setattr(Pipeline, "finish", lambda pipeline: rows.extend(finish(pipeline)))
    Pipeline(Fleet(types={"six": TypeSettings(wheel=wheel)})).warm_up()
    assert any(row.table == "cycles" for row in rows) == bool(wheel)
    assert "rejects" not in {row.table for row in rows}


speeds = st.none() | st.floats(0, limits.MAX_RPM) | st.sampled_from([30.0, 1600.0])
times = st.integers(0, 40).map(lambda n: T0 + n * 100_000) | st.integers(0, 7 * 10**15)
edges = st.lists(st.floats(-1, 1), max_size=40).map(sorted) | st.integers(1, 300).map(
    lambda n: np.arange(n) / n / 10
)
signals = st.builds(
    lambda length, level, odd: np.append(NOISE[:length] * level, odd),
    st.integers(1, len(NOISE)),
    st.sampled_from([0, 1e-40, 1e-20, 1, 9e6, 1e30]),
    st.lists(st.floats(width=32), max_size=2),
)
frames = st.builds(
    make_frame,
    st.just("e"),
    st.sampled_from("xy"),
    times,
    st.floats(limits.MIN_RATE_HZ, limits.MAX_RATE_HZ) | st.just(25_600),
    signals,
    index=st.none() | st.integers(0, 2**62),
    rpm=speeds | st.floats(),
    window_s=st.none() | st.floats(limits.MIN_WINDOW_S, limits.MAX_WINDOW_S),
)
cranks = st.builds(make_crank, st.just("e"), times, rpm=speeds, teeth_s=edges, cam_s=st.none() | edges)


@settings(max_examples=100, phases=[Phase.generate])
@given(st.lists(frames | cranks, max_size=12), st.booleans())
def test_no_message_within_the_limits_makes_the_pipeline_fail(sent, diagnosed):
    pipeline, rows = Pipeline(Fleet(), model() if diagnosed else None), []
    for message in sent:
        pipeline.push(message, T0)
        rows += pipeline.process()
    rows += pipeline.tick(T0, 10)
    assert [row for row in rows if row.table == "rejects" and FAILED in row.reason] == []
    for row in rows:
        assert all(
            np.isfinite(value) for value in msgspec.structs.astuple(row) if isinstance(value, float)
        ), row
    for kind in TABLES.values():
        to_arrow(kind, [row for row in rows if type(row) is kind])
    for state in pipeline.engines.values():
        decode = msgspec.msgpack.decode
        assert decode(pack(unpack(pack(state), EngineState))) == decode(pack(state))
