"""Results of a made-up fleet that never stops, in files as a live worker and its compaction leave them.

No signal is behind these numbers. They are for timing queries. The tables have as many rows as a simulated
diesel with six cylinders, a cam mark, a controller and a model gives, but values of only two digits.
"""

import math
from contextlib import ExitStack
from datetime import timedelta
from itertools import accumulate, pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from crankwatch.fleet.times import floor, now
from crankwatch.schemas.tables import TABLES, schema_of
from crankwatch.schemas.tables.alerts import AlertRow, ShiftRow, StatusRow, WaveformRow
from crankwatch.schemas.tables.records import RecordRow
from crankwatch.schemas.tables.signal import EngineRow, ModelRow
from crankwatch.schemas.tables.sites import SiteEngineRow
from crankwatch.schemas.times import to_datetime, to_microseconds
from crankwatch.storage.compaction.merging import row_group_rows
from crankwatch.storage.parquet import append, create_tables, write_file, writing
from crankwatch.storage.partitions import MERGED, TRENDS

SECOND = 10**6
MINUTE, DAY = 60 * SECOND, 86_400 * SECOND
QUARTER = 15 * MINUTE
CYCLE = 75_000  # at 1600 rpm
SITE = 20  # engines
TIMED = 3  # the number of the engine whose pages are timed

# For each label: the share of minutes that have it, and its windows in such a minute.
LABELS = {"healthy": (1, 780), "unknown": (1, 15), "early": (1, 4), "late": (0.2, 1), "valve": (0.2, 1)}
MEASURES = pl.DataFrame(
    [
        *((f"level around {number} Hz", "m/s²") for number in range(17)),
        *((f"velocity{order}", "mm/s") for order in ("", " at order 0.5", " at order 1", " at order 2")),
        *((f"shape {number}", "dB") for number in range(4)),
    ],
    schema=["measure", "unit"],
    orient="row",
)
EVENTS = pl.DataFrame(
    [(event, str(n + 1)) for event in ("combustion", "intake_valve", "exhaust_valve") for n in range(6)],
    schema=["event", "cylinder"],
    orient="row",
).with_row_index("number")
READINGS = pl.DataFrame(
    {"name": ["rpm", "load", "kw", "coolant_c", *(f"exhaust_c.{n}" for n in range(1, 7))]}
)


def as_table(table, rows):
    schema = schema_of(TABLES[table])
    absent = [pl.lit(None).alias(name) for name in schema.names if name not in rows.columns]
    return rows.with_columns(absent).select(schema.names).to_arrow().cast(schema)


def path_of(results, table, day_us, written_us, merged):
    partition = results / table / f"date={to_datetime(day_us):%Y-%m-%d}"
    partition.mkdir(exist_ok=True)
    return partition / f"{written_us * 1000}-0{MERGED if merged else '.parquet'}"


def write(results, table, rows, written_us, merged=False):
    arrow = as_table(table, rows)
    first = next(column for column in arrow.columns if pa.types.is_timestamp(column.type))[0]
    write_file(arrow, path_of(results, table, first.value, written_us, merged))


def coarse(values):
    """With eight bits, so that a month of 10,000 engines fits on a disk."""
    return (np.asarray(values, np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)


def noisy(rows, rng, **means):
    return rows.with_columns(
        pl.Series(name, coarse(mean * (1 + 0.03 * rng.random(rows.height, np.float32))))
        for name, mean in means.items()
    )


def grid(names, times, end_us):
    """A row for each engine and time. The load swings daily, and every 25th engine wears at the end."""
    numbers = names.str.extract("([0-9]+)").cast(pl.Int64).to_numpy()
    number, time = np.repeat(numbers, len(times)), np.tile(times, len(names))
    wear = np.where(number % 25 == TIMED, np.clip(1 + (time - end_us) / (0.75 * DAY), 0, 1), 0)
    load = 0.6 + 0.3 * np.sin(time % DAY / DAY * 2 * np.pi + number)
    return pl.DataFrame(
        {
            "engine": names.gather(np.repeat(np.arange(len(names)), len(times))),
            "time": time,
            "load": coarse(load),
            "level": np.float32((20 + number % 4) * (0.6 + load) * (1 + wear)),
            "wear": np.float32(wear),
        }
    ).with_columns(channel=pl.lit("head"), model=pl.lit("made-up"), rpm=pl.lit(1600, pl.Float32))


def judged(rows, rng):
    level, wear = rows["level"].to_numpy(), rows["wear"].to_numpy()
    worn = (pl.col("wear") > 0.7) & (pl.col("label") == "healthy")
    return noisy(rows, rng, rms=level, health=0.96 - 0.8 * wear, confidence=0.9).with_columns(
        label=pl.when(worn).then(pl.lit("injector")).otherwise("label"), start="time"
    )


def minutes(rows, rng):
    labels = pl.DataFrame(
        [(name, *own) for name, own in LABELS.items()], ["label", "share", "windows"], orient="row"
    )
    rows = rows.join(labels, how="cross", maintain_order="left_right")
    rows = judged(rows.filter(pl.col("share") > rng.random(rows.height)), rng)
    seconds = pl.col("windows") * CYCLE / SECOND
    return rows.with_columns(
        minute="time",
        end=pl.col("time") + MINUTE,
        impaired=0,
        rms_max="rms",
        analysed=seconds,
        running=seconds,
    )


def summaries(table, names, start_us, stop_us, end_us, at_office, rng):
    """The rows of one of the TRENDS, by engine. Head office gets a row of each series in ten minutes."""
    at_site = {"broadband": 10 * SECOND, "context": 10 * SECOND, "events": 20 * SECOND}
    every_us = MINUTE if table == "minutes" else ({} if at_office else at_site).get(table, 10 * MINUTE)
    rows = grid(names, np.arange(-(-start_us // every_us) * every_us, stop_us, every_us), end_us)
    if table == "minutes":
        return minutes(rows, rng)
    if table == "broadband":
        return noisy(rows, rng, acceleration=9, velocity=12, displacement=90)
    series = {"measures": MEASURES, "events": EVENTS, "context": READINGS}[table]
    rows = rows.join(series, how="cross", maintain_order="left_right")
    if table == "events":
        rows = noisy(rows, rng, angle=380, angle_change=0.2, strength=20, strength_change=0.4)
        return rows.with_columns(mode=3500, repeats=True, angle_error=0.25, strength_error=0.5)
    return noisy(rows, rng, value=5).with_columns(expected=5, margin=1)


def engines_in(table, names, at_office):
    """At a site two tables are very large, and only an engine's own pages read them. So eight have them."""
    return names if at_office or table not in ("events", "context") else names[TIMED:200:25]


def shifted(rows, by_us):
    for index, field in enumerate(rows.schema):
        if pa.types.is_timestamp(field.type):
            rows = rows.set_column(index, field, pc.add(rows[index], pa.scalar(by_us, pa.duration("us"))))
    return rows


def write_summaries(results, names, starts_us, length_us, end_us, at_office, rng):
    """A merged file of each table for each start. They differ only in their times, which is much quicker."""
    for table in TRENDS:
        own = engines_in(table, names, at_office)

        def rows_of(some, table=table):
            span = starts_us[0], starts_us[0] + length_us
            return as_table(table, summaries(table, some, *span, end_us, at_office, rng))

        one = rows_of(own[:1])
        group_rows = row_group_rows(one, len(one) * len(own))
        engines = max(1, group_rows // len(one)) * math.ceil(100_000 / group_rows)
        with ExitStack() as stack:
            paths = [path_of(results, table, start_us, start_us + length_us, True) for start_us in starts_us]
            writers = [stack.enter_context(writing(path, one.schema)) for path in paths]
            for first in range(0, len(own), engines):
                rows = rows_of(own[first : first + engines])
                for start_us, writer in zip(starts_us, writers, strict=True):
                    writer.write_table(shifted(rows, start_us - starts_us[0]), group_rows)


def records(engine, start_us, stop_us, rng):
    """Two seconds every 6 hours. Only the engine whose pages are timed has them, as they are large."""
    for first in range(start_us, stop_us, DAY // 4):
        for cycle, samples in enumerate(rng.standard_normal((27, 1920), np.float32)):
            yield RecordRow(
                engine, "head", first + cycle * CYCLE, first, "alert", 25_600, 1600, 0.5, "angle", samples
            )


def write_happenings(results, names, start_us, stop_us, rng):
    """For each engine and day: ten changes of state, two gaps, and for one in twenty an alert.

    Users acknowledge one alert in 25, and each action is a file of its own.
    """
    times = np.sort(rng.integers(start_us, stop_us, (len(names), 10)))
    rows = pl.DataFrame(
        {"engine": names.gather(np.arange(times.size) // 10), "time": times.ravel()}
    ).with_columns(turn=pl.int_range(pl.len()) % 10, channel=pl.lit("head"))
    time, turn = pl.col("time"), pl.col("turn")
    state = pl.when(turn % 2 == 0).then(pl.lit("learning")).otherwise(pl.lit("healthy"))
    alerts = rows.filter(turn == 3).filter(rng.random(len(names)) < 0.05)
    alerts = alerts.with_columns(
        **{
            name: pl.lit(word)
            for name, word in {"kind": "sensor", "cause": "flat", "severity": "warning"}.items()
        },
        id=pl.format("{}-{}", "engine", "time"),
        message=pl.lit("The signal is flat"),
        event=pl.lit("raised"),
        since=time,
    )
    cleared = alerts.with_columns(event=pl.lit("cleared"), time=(time + 30 * MINUTE).clip(0, stop_us - 1))
    actions = alerts.gather_every(25).with_columns(alert="id", start=time, action=pl.lit("acknowledge"))
    tables = {
        "status": rows.with_columns(state=state, verdict=pl.lit("healthy")),
        "gaps": rows.filter(turn < 2).with_columns(start=time, end=time + 5 * SECOND, lost_samples=128_000),
        "alerts": pl.concat([alerts, cleared]),
        "authors": actions.with_columns(action="id", name=pl.lit("operator")),
        "applied": actions.with_columns(action="id"),
        "rejects": rows.head(1).with_columns(topic="engine", reason=pl.lit("`rate` is missing"), count=600),
    }
    for table, own in tables.items():
        if own.height:
            write(results, table, own, stop_us, merged=True)
    for action in actions.iter_slices(1):
        write(results, "actions", action, action["time"][0])


def wear_alerts(names, start_us, end_us, rng):
    for name in names[TIMED::25]:
        time, samples = end_us - 400 * MINUTE, rng.standard_normal((2, 1920), np.float32)
        words = "drift", "level", "raised", "warning", "Vibration has changed"
        yield AlertRow(name, time, name, *words, time, "head", baseline=start_us)
        yield StatusRow(name, end_us, "alerting", "injector", None)
        yield ShiftRow(name, "head", time, name, "overall level", "m/s²", 25, 45)
        yield WaveformRow(name, "head", start_us, "baseline", None, 25_600, 1600, 0.5, samples[0])
        yield WaveformRow(name, "head", time, "alert", name, 25_600, 1600, 0.5, 2 * samples[1])


def write_waveforms(results, names, start_us, stop_us):
    """The routine ones that a site keeps, but of one sample each."""
    rows = grid(names, np.arange(start_us, stop_us, 10 * MINUTE), stop_us).with_columns(
        start="time", role=pl.lit("sample"), rate=25_600, samples=[0.0], cut=pl.lit("angle")
    )
    write(results, "waveforms", rows, stop_us, merged=True)


def commit(results, names, start_us, end_us, rng):
    """Two seconds of windows and crank cycles."""
    times = np.arange(-(-start_us // CYCLE) * CYCLE, start_us + 2 * SECOND, CYCLE)
    rows = judged(grid(names, times, end_us).with_columns(label=pl.lit("healthy")), rng).sort("time")
    rows = noisy(rows, rng, rpm=1600)
    windows = rows.with_columns(duration=CYCLE / SECOND, cut=pl.lit("angle"), quality=pl.lit("ok"))
    shares = pl.Series(1 + 0.02 * rng.standard_normal((rows.height, 6), np.float32)).arr.to_list()
    cycles = rows.with_columns(end=pl.col("start") + CYCLE, phased=True, contributions=shares, misfire=False)
    write(results, "windows", windows, start_us + 2 * SECOND)
    write(results, "cycles", cycles, start_us + 2 * SECOND)


def write_commits(results, names, start_us, end_us, at_office, rng):
    """The 300 commits that await compaction. Each has the rows of some of the engines."""
    for table in TRENDS:
        own = engines_in(table, names, at_office)
        rows = summaries(table, own, start_us, end_us, end_us, at_office, rng)
        rows = as_table(table, rows if at_office else rows.sort("time"))
        for number, (first, stop) in enumerate(pairwise(np.linspace(0, len(rows), 301, dtype=int))):
            written_us = start_us + (end_us - start_us) * (number + 1) // 300
            write_file(rows[first:stop], path_of(results, table, start_us, written_us, False))


def connect(results, engines):
    """Make head office's links work, from yesterday until an hour from now."""
    now_us = to_microseconds(now())
    sites = pl.DataFrame({"site": [f"site {number}" for number in range(math.ceil(engines / SITE))]})
    for file in (results / "links").glob(f"*/*{MERGED}"):
        file.unlink()
    times = pl.DataFrame({"time": np.arange(now_us - DAY - now_us % DAY, now_us + 60 * MINUTE, 5 * MINUTE)})
    rows = sites.join(times, how="cross").with_columns(
        state=pl.lit("connected"), heard="time", waiting_bytes=0
    )
    for _, own in rows.group_by(pl.col("time") // DAY):
        write(results, "links", own, now_us, merged=True)


def make_fleet(results, engines, days, at_office=False, older_days=0):
    """Whole `days`, and the next one until just after 18:00, when compaction has left the most files.

    In the `older_days` before those, only the first site has summaries.
    """
    rng = np.random.default_rng(0)
    today_us = to_microseconds(floor(now() - timedelta(hours=19), timedelta(days=1)))
    merged_us, end_us = today_us + 71 * QUARTER, today_us + 72 * QUARTER + 2 * MINUTE
    past_us = range(today_us - (days + older_days) * DAY, today_us, DAY)
    names = pl.Series(f"genset-{number:04}" for number in range(engines))
    create_tables(results)
    append(results, [ModelRow("made-up", past_us[0], "hybrid", ["healthy", "injector"], [], True)])
    append(
        results,
        (EngineRow(name, past_us[0], f"type {n % 2}", f"site {n // SITE}") for n, name in enumerate(names)),
    )
    for start_us in [*past_us, today_us]:
        stop_us = min(start_us + DAY, end_us)
        write_happenings(results, names, start_us, stop_us, rng)
        if start_us >= past_us[older_days]:
            append(results, records(names[TIMED], start_us, stop_us, rng))
        if not at_office:
            write_waveforms(results, names, start_us, stop_us)
    if older_days:
        write_summaries(results, names[:SITE], past_us[:older_days], DAY, end_us, at_office, rng)
    write_summaries(results, names, past_us[older_days:], DAY, end_us, at_office, rng)
    quarters = [36, *[6] * 5, *[1] * 5] if engines >= 1000 else [1] * 71
    for first, count in zip(accumulate([0, *quarters]), quarters, strict=False):
        write_summaries(results, names, [today_us + first * QUARTER], count * QUARTER, end_us, at_office, rng)
    write_commits(results, names, merged_us, end_us, at_office, rng)
    if at_office:
        append(
            results, (SiteEngineRow(name, end_us, f"site {n // SITE}", name) for n, name in enumerate(names))
        )
        connect(results, engines)
    else:
        for start_us in range(end_us - 3 * MINUTE, end_us + MINUTE // 2, 2 * SECOND):
            commit(results, names, start_us, end_us, rng)
    append(results, wear_alerts(names, past_us[0], end_us, rng))
