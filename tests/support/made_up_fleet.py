"""Results of a made-up fleet that never stops, in files as a live worker and its compaction leave them.

No signal is behind these numbers. They are for timing queries.
"""

import tempfile
import threading
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from crankwatch.fleet.times import floor, now
from crankwatch.schemas.tables import TABLES, schema_of
from crankwatch.schemas.tables.alerts import AlertRow, ShiftRow, StatusRow, WaveformRow
from crankwatch.schemas.tables.records import RecordRow
from crankwatch.schemas.tables.signal import EngineRow, GapRow, ModelRow, RejectRow
from crankwatch.schemas.tables.sites import LinkRow, SiteEngineRow
from crankwatch.schemas.times import to_microseconds
from crankwatch.storage.compaction.merging import merge
from crankwatch.storage.parquet import append, create_tables, write_file

SECOND = 10**6
MINUTE, DAY = 60 * SECOND, 86_400 * SECOND
CYCLE = 75_000  # at 1600 rpm


def write(results, table, rows, written_us, merged=False):
    schema = schema_of(TABLES[table])
    absent = [pl.lit(None).alias(name) for name in schema.names if name not in rows.columns]
    arrow = rows.with_columns(absent).select(schema.names).to_arrow().cast(schema)
    first = next(column for column in arrow.columns if str(column.type).startswith("timestamp"))[0].as_py()
    partition = results / table / f"date={first:%Y-%m-%d}"
    partition.mkdir(exist_ok=True)
    name = f"{written_us * 1000}-0.parquet"
    if not merged:
        return write_file(arrow, partition / name)
    with tempfile.TemporaryDirectory() as scratch:
        write_file(arrow, Path(scratch) / name)
        merge(table, [Path(scratch) / name], partition, threading.Event())


def measures(names, times, end_us, rng):
    """A row for each engine and time. Every 25th engine wears over the last two days."""
    number, start = np.tile(np.arange(len(names)), len(times)), np.repeat(times, len(names))
    wear = np.where(number % 25 == 3, np.clip(1 + (start - end_us) / (2 * DAY), 0, 1), 0)
    noise = rng.random((4, len(start)), np.float32)
    load = 0.6 + 0.3 * np.sin(start / DAY * 2 * np.pi + number)
    rms = (20 + number % 4) * (0.6 + load) * (1 + wear) * (1 + 0.04 * noise[0])
    return pl.DataFrame(
        {
            "engine": names.gather(number),
            "start": start,
            "rpm": 1598 + 4 * noise[1],
            "load": load,
            "rms": rms,
            "health": 1 - 0.8 * wear - 0.05 * noise[2],
            "confidence": 0.9 + 0.1 * noise[3],
            "label": pl.Series(["healthy", "injector"]).gather((wear > 0.7).astype(int)),
        }
    ).with_columns(channel=pl.lit("head"), model=pl.lit("made-up"))


def minutes(names, start_us, stop_us, end_us, rng):
    rows = measures(names, np.arange(start_us, stop_us, MINUTE), end_us, rng).with_columns(
        minute="start", end=pl.col("start") + MINUTE, impaired=0, rms_max=pl.col("rms") * 1.2
    )
    stray = pl.Series(rng.random(rows.height) < 0.25)  # minutes in which the model wavered
    rows = pl.concat(
        [
            rows.with_columns(windows=800 - 4 * stray.cast(pl.Int32)),
            rows.filter(stray).with_columns(label=pl.lit("unknown"), confidence=None, windows=4),
        ],
        how="vertical_relaxed",
    )
    seconds = pl.col("windows") * CYCLE / SECOND
    return rows.with_columns(analysed=seconds, running=seconds).sort("minute")


def grid(names, start_us, stop_us, every_us):
    times = np.arange(start_us, stop_us, every_us)
    engine = names.gather(np.repeat(np.arange(len(names)), len(times)))
    return pl.DataFrame({"engine": engine, "time": np.tile(times, len(names))}).with_columns(
        channel=pl.lit("head")
    )


def write_samples(results, names, start_us, stop_us, at_office, merged=True):
    """Broadband levels, measures and routine waveforms at their true rates. A waveform has one sample."""
    levels = grid(names, start_us, stop_us, 10 * (MINUTE if at_office else SECOND)).with_columns(
        acceleration=9, velocity=12, displacement=90
    )
    write(results, "broadband", levels, stop_us, merged)
    saved = grid(names, start_us, stop_us, 10 * MINUTE).with_columns(
        start="time",
        role=pl.lit("sample"),
        rate=25_600,
        rpm=1600,
        load=0.5,
        samples=[0.0],
        cut=pl.lit("angle"),
    )
    if not at_office:
        write(results, "waveforms", saved, stop_us, merged=True)
    measured = saved.select(
        "engine", "channel", "time", "rpm", "load", unit=pl.lit("mm/s"), value=5, expected=5, margin=1
    )
    names = pl.DataFrame(
        {"measure": [f"{kind} {n}" for kind in ("order", "band", "other") for n in range(8)]}
    )
    write(results, "measures", measured.join(names, how="cross"), stop_us, merged)


def records(engine, start_us, stop_us, rng):
    """Two seconds every 6 hours. Only the engine whose pages are timed has them, as they are large."""
    for first in range(start_us, stop_us, DAY // 4):
        for cycle, samples in enumerate(rng.standard_normal((27, 1920), np.float32)):
            yield RecordRow(
                engine, "head", first + cycle * CYCLE, first, "alert", 25_600, 1600, 0.5, "angle", samples
            )


def events(names, start_us, stop_us, rng):
    """For each engine and day: ten changes of state, two gaps, and for one in twenty an alert."""
    for name in names:
        times = sorted(rng.integers(start_us, stop_us, 10).tolist())
        states = zip(times, ("learning", "healthy") * 5, strict=True)
        yield from (StatusRow(name, time, state, "healthy", None) for time, state in states)
        yield from (GapRow(name, "head", time, time + 5 * SECOND, 128_000) for time in times[:2])
        if rng.random() < 0.05:
            alert, rest = f"{name}-{start_us}", ("warning", "The signal is flat", times[3])
            yield AlertRow(name, times[3], alert, "sensor", "flat", "raised", *rest)
            yield AlertRow(name, times[4], alert, "sensor", "flat", "cleared", *rest)
    yield RejectRow(f"crankwatch/{names[0]}/accel/block", start_us, "`rate` is missing", 600)


def wear_alerts(names, start_us, end_us, rng):
    for name in names[3::25]:
        time, samples = end_us - 600 * MINUTE, rng.standard_normal((2, 1920), np.float32)
        words = "drift", "level", "raised", "warning", "Vibration has changed"
        yield AlertRow(name, time, name, *words, time, "head", baseline=start_us)
        yield StatusRow(name, end_us, "alerting", "injector", None)
        yield ShiftRow(name, "head", time, name, "overall level", "m/s²", 25, 45)
        yield WaveformRow(name, "head", start_us, "baseline", None, 25_600, 1600, 0.5, samples[0])
        yield WaveformRow(name, "head", time, "alert", name, 25_600, 1600, 0.5, 2 * samples[1])


def commit(results, names, start_us, end_us, rng):
    """Two seconds of windows and crank cycles."""
    rows = measures(
        names, np.arange(-(-start_us // CYCLE) * CYCLE, start_us + 2 * SECOND, CYCLE), end_us, rng
    )
    windows = rows.with_columns(duration=CYCLE / SECOND, cut=pl.lit("angle"), quality=pl.lit("ok"))
    shares = pl.Series(1 + 0.02 * rng.standard_normal((rows.height, 6), np.float32)).arr.to_list()
    cycles = rows.with_columns(
        end=pl.col("start") + CYCLE,
        phased=True,
        contributions=shares,
        misfire=False,
    )
    write(results, "windows", windows, start_us + 2 * SECOND)
    write(results, "cycles", cycles, start_us + 2 * SECOND)


def collected(results, names, end_us, rng):
    """What head office commits in the quarter of an hour before compaction, from sites of 20 engines."""
    sites = [names[first : first + 20] for first in range(0, len(names), 20)]
    for commit in range(300):
        if own := sites[commit::300]:
            start_us, own = end_us - 15 * MINUTE, pl.concat(own)
            write(results, "minutes", minutes(own, start_us, end_us, end_us, rng), end_us + commit)
            write_samples(results, own, start_us, end_us + commit, at_office=True, merged=False)
    now_us = to_microseconds(now())
    for time_us in range(now_us - DAY, now_us + 60 * MINUTE, 5 * MINUTE):
        append(
            results, (LinkRow(f"site {n}", time_us, "connected", time_us, 0, None) for n in range(len(sites)))
        )
    append(results, (SiteEngineRow(name, end_us, f"site {n // 20}", name) for n, name in enumerate(names)))


def make_fleet(results, engines, days, at_office=False):
    """Summaries of `days` up to the last midday, and the commits of the last minutes."""
    rng = np.random.default_rng(0)
    end_us = to_microseconds(floor(now() - timedelta(hours=13), timedelta(days=1))) + DAY // 2
    first_us, today_us = end_us - days * DAY, end_us - DAY // 2
    names = pl.Series(f"genset-{number:04}" for number in range(engines))
    create_tables(results)
    append(results, [ModelRow("made-up", first_us, "hybrid", ["healthy", "injector"], [], True)])
    append(
        results,
        (EngineRow(name, first_us, f"type {n % 2}", f"site {n // 20}") for n, name in enumerate(names)),
    )
    for day_us in range(first_us - DAY // 2, end_us, DAY):
        start_us, stop_us = max(day_us, first_us), min(day_us + DAY, end_us)
        append(results, events(names, start_us, stop_us, rng))
        append(results, records(names[3], start_us, stop_us, rng))
        if day_us < today_us:
            write_samples(results, names, start_us, stop_us, at_office)
            write(results, "minutes", minutes(names, start_us, stop_us, end_us, rng), stop_us, merged=True)
    for start_us in range(today_us, end_us - at_office * 15 * MINUTE, 15 * MINUTE):
        rows = minutes(names, start_us, start_us + 15 * MINUTE, end_us, rng)
        write(results, "minutes", rows, start_us + 15 * MINUTE, merged=True)
        write_samples(results, names, start_us, start_us + 15 * MINUTE, at_office)
    if at_office:
        collected(results, names, end_us, rng)
    else:
        for start_us in range(end_us - 3 * MINUTE, end_us + MINUTE // 2, 2 * SECOND):
            commit(results, names, start_us, end_us, rng)
    append(results, wear_alerts(names, first_us, end_us, rng))
