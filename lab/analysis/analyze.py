"""Recordings through the pipeline, into a results folder."""

import gc
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ...common.errors import InputError
from ...common.parallel import Spread
from ...common.progress import OnProgress, silent
from ...operators.pipeline import Pipeline
from ...schemas.config.fleet_file import Fleet
from ...schemas.signals import SECOND, Frame
from ...schemas.tables import Row
from ...storage import parquet
from ...storage.model_files import ModelFiles
from ..recordings.parts import duration_s, in_parts, in_time_order
from ..recordings.recording import Recording
from .overview import Tally

_STEP = "Analysing"
_FRAME_S = 2.0
_BATCH_SAMPLES = 250_000
_FILE_ROWS = 10_000


def analyze(
    recordings: Sequence[Recording],
    results: Path,
    fleet: Fleet,
    model: Path | None,
    spread: Spread,
    progress: OnProgress,
) -> Tally:
    """Add the recordings' rows to `results`: all of them, or none if anything goes wrong."""
    _refuse_repeats(recordings, results)
    parts, tally, staged = in_parts(recordings, spread.parts), Tally(), []
    total_s, done_s, left = duration_s(recordings), 0.0, list(map(duration_s, parts))

    def within_part(step: str, done: float) -> None:
        progress(step, (done_s + done * left[0]) / total_s)

    with parquet.staging_for(results) as staging:
        show = within_part if spread.is_local(len(parts)) else silent
        for files, found in spread.map(partial(_stage, results, staging, fleet, model, show), parts):
            staged += files
            tally.merge(found)
            within_part(_STEP, 1)
            done_s += left.pop(0)
        parquet.create_tables(results)
        parquet.publish(staged, staging, results)
    return tally


def _stage(
    results: Path,
    staging: Path,
    fleet: Fleet,
    model: Path | None,
    progress: OnProgress,
    part: Sequence[Recording],
) -> tuple[list[str], Tally]:
    pipeline, tally, staged = Pipeline(fleet), Tally(), []
    ModelFiles(pipeline, model, results)
    gc.freeze()  # or each full collection walks the compiler's objects
    for rows in _rows(pipeline, part, progress):
        staged += parquet.stage(rows, staging)
        tally.add(rows)
    return staged, tally


def _rows(pipeline: Pipeline, recordings: Sequence[Recording], progress: OnProgress) -> Iterator[list[Row]]:
    rows: list[Row] = []
    samples = 0
    for message in in_time_order(recordings, _FRAME_S, _STEP, progress, at_once=1):
        pipeline.push(message)
        samples += len(message.samples) if isinstance(message, Frame) else 0
        if samples > _BATCH_SAMPLES:
            rows += pipeline.process()
            samples = 0
        if len(rows) > _FILE_ROWS:
            yield rows
            rows = []
    yield rows + pipeline.finish()


def _refuse_repeats(recordings: Sequence[Recording], results: Path) -> None:
    if not any((results / "minutes").glob("*/*.parquet")):
        return
    import polars as pl  # a third of a second, which most runs and every worker can do without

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
