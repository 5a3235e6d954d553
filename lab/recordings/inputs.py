"""From what the user names on the command line to recordings on their engines' timelines."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from ...common.batches import grouped
from ...common.error_text import at
from ...common.errors import InputError
from ...common.parallel import HERE, Parallel
from ...common.progress import OnProgress, silent
from ...schemas.config.fleet_file import Fleet
from .entry import Entry, ListedFile
from .formats.readers import reading
from .listing import list_files
from .opening import Opener
from .placement import place
from .recording import Recording
from .series import NoVibrationError

_log = logging.getLogger(__name__)
_STEP = "Checking recordings"


def open_recordings(
    inputs: Sequence[Path],
    *,
    channel: str | Sequence[str] | None = None,
    fleet: Fleet | None = None,
    progress: OnProgress = silent,
    parallel: Parallel = HERE,
    **options: Any,
) -> list[Recording]:
    """Check files, manifests and folders, and give their channels in time order.

    `options` are fields of `Entry`, such as `rpm` and `rate_hz`. They fill in what a manifest leaves open.
    """
    defaults = Entry(channel=(channel,) if isinstance(channel, str) else tuple(channel or ()), **options)
    rows, opened = _list(inputs), []
    if defaults.tacho and all(row.entry.rpm and not (row.entry.tacho or row.entry.crank) for row in rows):
        # A row's rpm overrules the option, which here would then have no effect at all.
        rows = [
            replace(row, entry=replace(row.entry, tacho=defaults.tacho, cam=defaults.cam)) for row in rows
        ]
    size = math.ceil(len(rows) / parallel.parts) or 1
    parts = [rows[first : first + size] for first in range(0, len(rows), size)]
    show = progress if parallel.is_local(len(parts)) else silent
    for part in parallel.map(partial(_open, defaults, fleet or Fleet(), show), parts):
        opened += part
        progress(_STEP, len(opened) / len(rows))
    if not any(opened):
        raise InputError(f"{inputs[0]}: none of its files holds vibration. Name one to see why")
    recordings = place(list(filter(None, opened)))
    notes = [(note, recording.path) for recording in recordings for note in recording.notes]
    left_out = [row.path for row, found in zip(rows, opened, strict=True) if not found]
    _log_notes(notes + [("left out, as no vibration was found there", path) for path in left_out])
    return recordings


def _log_notes(notes: list[tuple[str, Path]]) -> None:
    for note, same in grouped(dict.fromkeys(notes), itemgetter(0)).items():
        more = f" and {len(same) - 1:,} more" if len(same) > 1 else ""
        _log.warning(f"{same[0][1]}{more}: {note}")


def _open(
    defaults: Entry, fleet: Fleet, progress: OnProgress, rows: list[ListedFile]
) -> list[list[Recording]]:
    opener, opened = Opener(defaults, fleet, progress), []
    for listed in rows:
        progress(_STEP, len(opened) / len(rows))
        with at(listed.place) if listed.place else nullcontext(), reading(listed.path):
            try:
                opened.append(opener.open(listed))
            except NoVibrationError:
                if not listed.in_folder:
                    raise
                opened.append([])
    return opened


def _list(inputs: Sequence[Path]) -> list[ListedFile]:
    rows = [row for path in inputs for row in list_files(Path(path))]
    # Two files may be listed under one name, as a/1.wav and b/1.wav are. They are still two engines.
    files = defaultdict(set)
    for row in rows:
        files[row.name].add(os.path.normpath(row.path.absolute()))
    return [
        replace(row, name=Path(os.path.relpath(row.path, os.path.commonpath(same))).as_posix())
        if len(same := list(files[row.name])) > 1
        else row
        for row in rows
    ]
