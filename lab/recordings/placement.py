"""Places recordings on their engines' timelines."""

import math
from collections import defaultdict
from dataclasses import replace

from ...common.errors import InputError
from ...schemas.limits import MAX_CHANNELS
from ...schemas.signals import SECOND
from .recording import Recording

UNPLACED = -1  # the start of a recording with no time of its own, until it is given one
DEFAULT_START_US = 946_684_800 * SECOND  # 2000-01-01T00:00:00Z
_GAP_S = 2


def _end_us(recording: Recording) -> int:
    return recording.start_us + round(recording.duration_s * SECOND)


def _by_file(opened: list[list[Recording]]) -> list[list[Recording]]:
    """Join rows that take different channels of one engine from one file."""
    groups, last = [], {}
    for recordings in opened:
        key = recordings[0].engine, recordings[0].path
        taken = {recording.channel for recording in last.get(key, ())}
        if not taken or any(recording.channel in taken for recording in recordings):
            groups.append([])
            last[key] = groups[-1]
        last[key] += recordings
    return groups


def place(opened: list[list[Recording]]) -> list[Recording]:
    """Start each file that has no time after those before it on its channels."""
    placed: list[Recording] = []
    latest: dict[str, dict[str, Recording]] = defaultdict(dict)
    for together in _by_file(opened):
        others, channels = latest[together[0].engine], {recording.channel for recording in together}
        # An engine has one speed at a time, so files at different speeds were not recorded at once.
        ends = [_end_us(r) for r in others.values() if r.channel in channels or r.rpm != together[0].rpm]
        start_us = (math.ceil(max(ends) / SECOND) + _GAP_S) * SECOND if ends else DEFAULT_START_US
        start_us = next((r.start_us for r in together if r.start_us != UNPLACED), start_us)
        for recording in together:
            recording = replace(recording, start_us=start_us) if recording.start_us == UNPLACED else recording
            others[recording.channel] = max(recording, others.get(recording.channel, recording), key=_end_us)
            placed.append(recording)
    placed.sort(key=lambda recording: recording.start_us)
    _refuse_overlaps(placed)
    for engine, channels in latest.items():
        if len(channels) > MAX_CHANNELS:
            raise InputError(
                f"{engine!r} has {len(channels)} channels, and an engine may have {MAX_CHANNELS}: "
                "choose some with --channel"
            )
    return placed


def _refuse_overlaps(recordings: list[Recording]) -> None:
    """The pipeline would drop the later samples as repeats."""
    last: dict[tuple[str, str], Recording] = {}
    for recording in recordings:
        before = last.get((recording.engine, recording.channel))
        if before and (overlap_s := (_end_us(before) - recording.start_us) / SECOND) > 0.01:
            raise InputError(
                f"{recording.path} starts {overlap_s:g} s before {before.path} ends, on the same engine and "
                "channel: give them other engines, channels or starts in a manifest"
            )
        last[recording.engine, recording.channel] = recording
