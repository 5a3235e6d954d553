"""Tells whether a results folder already holds some recordings."""

from collections.abc import Sequence
from pathlib import Path

from ...common.errors import InputError
from ...schemas.signals import SECOND
from ..recordings.parts import Source


def spans_of(recordings: Sequence[Source]) -> list[tuple[str, str, int, int]]:
    return [(r.engine, r.channel, r.start_us, r.start_us + round(r.duration_s * SECOND)) for r in recordings]


def refuse_repeats(recordings: Sequence[Source], results: Path) -> None:
    if not any((results / "minutes").glob("*/*.parquet")):
        return
    import polars as pl  # a third of a second, which most runs and every worker can do without

    spans = pl.LazyFrame(spans_of(recordings), schema=["engine", "channel", "from", "to"], orient="row")
    windows = pl.scan_parquet(sorted((results / "windows").glob("*/*.parquet")), glob=False)
    repeats = windows.join(spans, on=["engine", "channel"]).filter(
        pl.col("start").dt.epoch("us").is_between(pl.col("from"), pl.col("to"), closed="left")
    )
    for engine, channel in (
        repeats.select("engine", "channel").head(1).collect(engine="streaming").iter_rows()
    ):
        raise InputError(
            f"{results} already has results for engine {engine!r}, channel {channel!r} at that time, "
            "and they would be counted twice. For a later recording, give its `start` in a manifest. "
            "To analyse the same one again, choose another --out"
        )
