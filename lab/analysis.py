"""Recordings through the pipeline, or out to a broker."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path

import polars as pl

from ..operators.batches import grouped
from ..operators.pipeline import Pipeline
from ..schemas.errors import InputError
from ..schemas.fleet_file import Fleet
from ..schemas.progress import OnProgress
from ..schemas.signals import SECOND, Frame, Message
from ..schemas.tables import Row
from ..stream import parquet
from ..stream.models import ModelFiles
from .recordings.recording import Recording

_FRAME_S = 2.0
_BATCH_SAMPLES = 250_000
_FILE_ROWS = 10_000
_OPEN_FILES = 200


def in_time_order(
    recordings: Sequence[Recording],
    frame_s: float,
    step: str,
    progress: OnProgress,
    at_once: int = _OPEN_FILES,
) -> Iterator[Message]:
    """The recordings' messages, with `at_once` engines side by side."""
    total_s, done_s = sum(recording.duration_s for recording in recordings), 0.0
    engines = list(grouped(recordings, attrgetter("engine")).values())
    for first in range(0, len(engines), at_once):
        timelines = grouped(chain(*engines[first : first + at_once]), attrgetter("engine", "channel"))
        streams = [
            chain.from_iterable(recording.messages(frame_s) for recording in timeline)
            for timeline in timelines.values()
        ]
        for message in heapq.merge(*streams, key=attrgetter("t_us")):
            yield message
            if isinstance(message, Frame):
                done_s += len(message.samples) / message.rate_hz
                progress(step, done_s / total_s)


def analyze(
    recordings: Sequence[Recording],
    results: Path,
    fleet: Fleet,
    model: Path | None,
    progress: OnProgress,
    on_rows: Callable[[list[Row]], None],
) -> None:
    """Add the recordings' rows to `results`: all of them, or none if anything goes wrong."""
    _refuse_repeats(recordings, results)
    pipeline = Pipeline(fleet)
    ModelFiles(pipeline, model, results)
    with parquet.transaction(results) as add:
        rows: list[Row] = []
        samples = 0
        for message in in_time_order(recordings, _FRAME_S, "Analysing", progress, at_once=1):
            pipeline.push(message)
            samples += len(message.samples) if isinstance(message, Frame) else 0
            if samples > _BATCH_SAMPLES:
                rows += pipeline.process()
                samples = 0
            if len(rows) > _FILE_ROWS:
                add(rows)
                on_rows(rows)
                rows = []
        rows += pipeline.finish()
        add(rows)
        on_rows(rows)
    parquet.create_tables(results)


def _refuse_repeats(recordings: Sequence[Recording], results: Path) -> None:
    if not any((results / "minutes").glob("*/*.parquet")):
        return
    spans = pl.LazyFrame(
        [(r.engine, r.channel, r.start_us, r.start_us + round(r.duration_s * SECOND)) for r in recordings],
        schema=["engine", "channel", "from", "to"],
        orient="row",
    )
    windows = pl.scan_parquet(sorted((results / "windows").glob("*/*.parquet")), glob=False)
    repeats = windows.join(spans, on=["engine", "channel"]).filter(
        pl.col("start").dt.epoch("us").is_between(pl.col("from"), pl.col("to"), closed="left")
    )
    for engine, channel in (
        repeats.select("engine", "channel").head(1).collect(engine="streaming").iter_rows()
    ):
        raise InputError(
            f"{results} already has results for engine {engine!r}, channel {channel!r} at that time, "
            "and they would be counted twice: choose another --out"
        )
