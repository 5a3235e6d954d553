"""Recordings through the pipeline, into a results folder."""

import gc
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...common.batches import grouped
from ...common.parallel import Parallel
from ...common.progress import OnProgress, silent
from ...operators.pipeline import Pipeline
from ...schemas.config.fleet_file import Engine, Fleet
from ...schemas.signals import Frame, Message, Window
from ...schemas.tables import Row
from ...schemas.tables.alerts import ActionRow
from ...schemas.tables.signal import EngineRow, WindowRow
from ...storage import parquet
from ...storage.actions import Actions
from ...storage.analysis_state import Analysis, analysis_store, live_engines, origin
from ...storage.commits import Store
from ...storage.engine_states import pack_engine, unpack_engine
from ...storage.listings import write_listings
from ...storage.locks import only_one
from ...storage.model_files import ModelFiles
from ..recordings.parts import Source, duration_s, in_parts, in_time_order
from ..recordings.recording import Recording
from .overview import Overview
from .repeats import refuse_repeats, spans_of

_STEP = "Analysing"
_FRAME_S = 2.0
_BATCH_SAMPLES = 250_000
_FILE_ROWS = 10_000


class _Part(NamedTuple):
    """Whole engines, with their saved states and what users have done to them since."""

    recordings: Sequence[Source]
    states: dict[str, bytes]
    actions: list[ActionRow]


def analyze(
    recordings: Sequence[Source],
    results: Path,
    fleet: Fleet,
    model: Path | None,
    parallel: Parallel,
    progress: OnProgress,
) -> list[str]:
    """Add all of the recordings' rows to `results` or none, and give a few lines on what was found.

    Engines go on from their saved states, which are committed with the rows.
    """
    parquet.make_folder(results)
    job = hashlib.sha256(repr(spans_of(recordings)).encode()).hexdigest()
    progress("Opening the results folder", 0)  # which waits for any other analysis
    with only_one("analyze", results), closing(analysis_store(results)) as store:
        if not (store.interrupted and store.checkpoint.job == job):  # else it was killed after its commit
            refuse_repeats(recordings, results)
            store.checkpoint.job = job
            _commit(recordings, store, fleet, model, parallel, progress)
        return store.checkpoint.overview


def _commit(
    recordings: Sequence[Source],
    store: Store[Analysis],
    fleet: Fleet,
    model: Path | None,
    parallel: Parallel,
    progress: OnProgress,
) -> None:
    saved, live = store.checkpoint, live_engines(store.results)
    if not (store.results / WindowRow.table).exists():  # the folder was emptied, but for hidden files
        saved.engines, live.engines = {}, {}
    states, applied = {**live.engines, **saved.newer_than(live.engines)}, saved.actions | live.actions
    actions = grouped([a for a in Actions(store.results).new() if a.id not in applied], lambda a: a.engine)
    parts = []
    for own in in_parts(recordings, parallel.parts):
        names = {recording.engine for recording in own}
        known = {name: states[name] for name in names & states.keys()}
        parts.append(_Part(own, known, [action for name in sorted(names) for action in actions[name]]))
    total_s, done_s, left = duration_s(recordings), 0.0, [duration_s(part.recordings) for part in parts]

    def within_part(step: str, done: float) -> None:
        progress(step, (done_s + done * left[0]) / total_s)

    show, overview, staged, analysed = (
        within_part if parallel.is_local(len(parts)) else silent,
        Overview(),
        [],
        {},
    )
    stage = partial(_stage, store.results, store.staging, fleet, model, show)
    for files, found, engines in parallel.map(stage, parts):
        staged += files
        analysed |= engines
        overview.merge(found)
        within_part(_STEP, 1)
        done_s += left.pop(0)
    saved.engines = {**saved.engines, **analysed}
    saved.origins |= {name: origin(live.engines, name) for name in analysed}
    saved.actions |= {action.id for name in analysed for action in actions[name]}
    saved.overview = list(overview.lines(recordings))
    parquet.create_tables(store.results)
    store.commit_files(staged)
    write_listings(store.results, fleet, analysed)


def _stage(
    results: Path, staging: Path, fleet: Fleet, model: Path | None, progress: OnProgress, part: _Part
) -> tuple[list[str], Overview, dict[str, bytes]]:
    pipeline = Pipeline(fleet, engines={name: unpack_engine(state) for name, state in part.states.items()})
    ModelFiles(pipeline, model, results)
    gc.freeze()  # or each full collection walks the compiler's objects
    overview, staged = Overview(), []
    for rows in _rows(pipeline, part, progress):
        staged += parquet.stage(rows, staging)
        overview.add(rows)
    return staged, overview, {name: pack_engine(state) for name, state in pipeline.engines.items()}


def _rows(pipeline: Pipeline, part: _Part, progress: OnProgress) -> Iterator[list[Row]]:
    rows, samples = [row for action in part.actions for row in _apply(action, pipeline)], 0
    for item in _signal(part.recordings, progress):
        if isinstance(item, Window):
            pipeline.push_window(item)
        else:
            pipeline.push(item)
        samples += len(item.samples) if isinstance(item, Frame | Window) else 0
        if samples > _BATCH_SAMPLES:
            rows += pipeline.process()
            samples = 0
        if len(rows) > _FILE_ROWS:
            yield rows
            rows = []
    yield rows + pipeline.finish()


def _signal(sources: Sequence[Source], progress: OnProgress) -> Iterator[Message | Window]:
    if files := [source for source in sources if isinstance(source, Recording)]:
        return in_time_order(files, _FRAME_S, _STEP, progress, at_once=1)
    from ..recordings.saved import SavedDay, saved_windows  # polars is slow to import

    return saved_windows([source for source in sources if isinstance(source, SavedDay)], _STEP, progress)


def _apply(action: ActionRow, pipeline: Pipeline) -> list[Row]:
    rows = pipeline.apply(action) if action.engine in pipeline.engines else []
    if action.action == "forget":  # readers take an engine as back once it is heard after that
        listed = pipeline.fleet.engines.get(action.engine, Engine())
        rows.append(EngineRow(action.engine, action.time, listed.type, listed.site))
    return rows
