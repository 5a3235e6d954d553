import shutil
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest

from crankwatch.fleet import Results
from crankwatch.schemas.tables.alerts import (
    AlertRow,
    BroadbandRow,
    CauseRow,
    MeasureRow,
    ShiftRow,
    StatusRow,
    WaveformRow,
)
from crankwatch.schemas.tables.crank import CycleRow, EventRow
from crankwatch.schemas.tables.listings import LimitRow, ListingRow
from crankwatch.schemas.tables.records import RecordRow
from crankwatch.schemas.tables.signal import ContextRow, EngineRow, GapRow, ModelRow, WindowRow
from crankwatch.schemas.tables.summaries import MinuteRow
from crankwatch.schemas.times import to_microseconds
from crankwatch.storage.parquet import append, create_tables

MINUTE = 60_000_000


class Plant:
    """Writes made-up results. Times are minutes after `start`."""

    def __init__(self, folder):
        self.folder, self.start, self.rows = folder, datetime(2026, 3, 1, tzinfo=UTC), []

    def time(self, minute):
        return self.start + timedelta(minutes=minute)

    def us(self, minute):
        return to_microseconds(self.time(minute))

    def commit(self):
        append(self.folder, self.rows)
        self.rows = []

    def results(self, **choice):
        self.commit()
        return Results(self.folder, **choice)

    def engine(self, name, site=None, type=None, state="healthy", minute=0):
        self.rows.append(EngineRow(name, self.us(minute), type, site))
        self.status(name, minute, state)

    def listing(self, name, site=None, time_zone=None, topics=(), firing_deg=()):
        cylinders = [f"A{number + 1}" for number in range(len(firing_deg))]
        about = None, site, time_zone, list(topics), 720, cylinders, list(firing_deg)
        self.rows.append(ListingRow(name, self.us(0), *about))

    def status(self, engine, minute, state, verdict=None):
        self.rows.append(StatusRow(engine, self.us(minute), state, verdict, None))

    def model(self, name, features=(), simulated=False):
        self.rows.append(
            ModelRow(name, self.us(0), "hybrid", ["healthy", "misfire"], list(features), simulated)
        )

    def run(self, engine, minutes, *, channel="head", label=None, model=None, **measures):
        """Summaries of whole minutes. A measure is a number, or a function of the minute."""
        measures = {"rpm": 1500, "load": None, "rms": 10, "health": 1, "confidence": None} | measures
        for minute in minutes:
            values = {name: value(minute) if callable(value) else value for name, value in measures.items()}
            start, end = self.us(minute), self.us(minute + 1)
            row = MinuteRow(
                engine,
                channel,
                start,
                start,
                end,
                label,
                model,
                750,
                0,
                60,
                60,
                rms_max=values["rms"],
                **values,
            )
            self.rows.append(row)

    def bursts(self, engine, minutes):
        """Two seconds at the start of each of these minutes, with the pause before it as running time."""
        for before, minute in pairwise([None, *minutes]):
            start, running = self.us(minute), 2 if before is None else 60 * (minute - before)
            times, measures = (start, start, start + 2_000_000), (1500, None, 10, 10, 1, None)
            self.rows.append(MinuteRow(engine, "head", *times, None, None, 25, 0, 2, running, *measures))
            if before is not None:
                self.gap(engine, before + 2 / 60, minute)

    def velocity(self, engine, minutes, value):
        self.rows += [BroadbandRow(engine, "head", self.us(minute), 5, value, 50) for minute in minutes]

    def measure(self, engine, minutes, name, value, expected=None, margin=None, unit="mm/s"):
        rest = name, unit, value, expected, margin, 1500, 0.5
        self.rows += [MeasureRow(engine, "head", self.us(minute), *rest) for minute in minutes]

    def record(self, engine, minute, role="routine", strength=1.0):
        """Five cycles at 1500 rpm: 10 mm/s RMS at the crank's speed, and an impact at 400° of each."""
        seconds = np.arange(1024) / 12_800
        late = seconds - 400 / 9000
        impact = (late > 0) * np.exp(-2000 * np.abs(late)) * np.sin(2 * np.pi * 4000 * late)
        samples = np.float32(
            np.sqrt(2) * np.pi / 2 * np.sin(2 * np.pi * 25 * seconds) + 20 * strength * impact
        )
        first, rest = self.us(minute), (role, 12_800, 1500, None, "angle", samples)
        self.rows += [RecordRow(engine, "head", first + 80_000 * cycle, first, *rest) for cycle in range(5)]

    def windows(self, engine, seconds, label=None, reason=None):
        starts = [self.us(second / 60) for second in seconds]
        rest = (0.5, "cycle", 240, None, 10, "ok", 0.9, label, None, reason, None)
        rows = [WindowRow(engine, "head", start, *rest) for start in starts]
        self.rows += rows
        return rows

    def gap(self, engine, start, end, lost=None, channel="head"):
        self.rows.append(GapRow(engine, channel, self.us(start), self.us(end), lost))

    def alert(self, engine, minute, event="raised", severity="warning", kind="drift", **more):
        name, time = f"{engine}-{kind}", self.us(minute)
        message = f"The {kind} of {engine} is {severity}"
        self.rows.append(
            AlertRow(engine, time, name, kind, kind, event, severity, message, time, "head", **more)
        )
        return name

    def alert_with_evidence(self, engine, minute):
        name = self.alert(engine, minute, baseline=self.us(1))
        noise = np.random.default_rng(0).standard_normal((2, 1707)).astype(np.float32)
        self.rows += [
            WaveformRow(engine, "head", self.us(1), "baseline", None, 25_600, 1800, None, noise[0]),
            WaveformRow(engine, "head", self.us(2), "baseline", None, 25_600, 900, None, noise[0]),
            WaveformRow(engine, "head", self.us(minute), "alert", name, 25_600, 1800, None, 2 * noise[1]),
            ShiftRow(engine, "head", self.us(minute), name, "impulsiveness", "kurtosis", 3, 3.3),
            ShiftRow(engine, "head", self.us(minute), name, "overall level", "m/s²", 1, 2),
        ]
        return name

    def cycle(self, engine, minute, contributions, cylinder=None):
        shares, phased = np.float32(contributions), cylinder != "unknown"
        start, named = self.us(minute), cylinder if phased else None
        self.rows.append(
            CycleRow(engine, start, start + 80_000, 1500, phased, shares, cylinder is not None, named)
        )


@pytest.fixture(scope="session")
def empty_tables(tmp_path_factory):
    create_tables(folder := tmp_path_factory.mktemp("empty"))
    return folder


@pytest.fixture
def plant(tmp_path, empty_tables):
    return Plant(shutil.copytree(empty_tables, tmp_path / "results [1]"))  # not a pattern


@pytest.fixture
def names():
    return ["007", "7", "Süd 1", "../x", "=1+1", "<b>", "'=1+1", '"><script>alert(1)</script>', "a&b=c#d%20"]


@pytest.fixture
def busy(plant):
    """Two sites and two hours, with one engine in each kind of need."""
    plant.model("sim", simulated=True)
    for name in ("fine", "worn", "broken", "deaf", "loud"):
        plant.engine(name, "North" if name in ("fine", "worn") else "South", "V6")
        plant.run(name, range(90), label="healthy", model="sim", rms=25 if name == "loud" else 10)
        plant.run(
            name,
            range(90, 120),
            label="misfire" if name == "broken" else "healthy",
            model="sim",
            rms=25 if name == "loud" else 10,
        )
    plant.alert_with_evidence("worn", 100)
    plant.alert("broken", 91, severity="critical", kind="fault")
    plant.alert("deaf", 110, kind="sensor")
    plant.status("worn", 100, "alerting", "healthy")
    plant.status("broken", 91, "alerting", "misfire")
    plant.status("deaf", 110, "bad_sensor")
    plant.cycle("broken", 119.5, [1.2, 0, 1.4, 1.4], cylinder=2)
    plant.gap("deaf", 30, 36)
    plant.commit()
    return plant


@pytest.fixture
def studied(busy):
    """`worn` with all that an analyst looks at, at a site that is one hour ahead of UTC."""
    busy.listing("worn", "North", "Europe/Berlin", firing_deg=[30, 390])
    busy.listing("fine", "North", "Europe/Berlin")
    busy.velocity("worn", range(120), 12)
    busy.measure("worn", range(0, 120, 10), "order 1", 9, expected=8, margin=2)
    busy.record("worn", 3)
    busy.record("worn", 100.5, "alert", strength=3)
    advice = "It seats 9.5 dB harder", "Check its clearance"
    busy.rows += [
        WaveformRow("worn", "head", busy.us(2.5), "baseline", None, 12_800, 1500, None, np.ones(1024, "f4")),
        LimitRow("worn", None, busy.us(0), "velocity", 18, 28),
        CauseRow("worn", "worn-drift", busy.us(100), "A2", "exhaust_valve", True, *advice),
        EventRow(
            "worn",
            "head",
            busy.us(100),
            "A2",
            "exhaust_valve",
            1,
            4000,
            True,
            10,
            0.2,
            -1,
            30,
            0.3,
            9.5,
            1500,
            0.5,
        ),
        *(ContextRow("worn", busy.us(50), f"exhaust_c.{name}", 400) for name in ("A1", "A2")),
    ]
    busy.commit()
    return busy
