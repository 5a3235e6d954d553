"""Whatever a gateway does, each piece of signal is analysed, rejected or in a gap, and only one of these."""

import numpy as np
import pytest

from crankwatch.schemas.signals import SECOND, Frame, Window
from tests.support.streams import cranks, frames, merged, rows, run
from tests.support.unruly import deliver

SECONDS, SIZE = 96, 256
ORDERLY = merged(frames(SECONDS), cranks(SECONDS - 0.1, 1200))


def is_in_gap(out, t_us):
    gaps, filled = (
        [row.start <= t_us < row.end for row in rows(out, name)] for name in ("gaps", "filled_gaps")
    )
    return any(gaps) and not any(filled)


def analysed_numbers(out):
    return np.concatenate([w.samples for w in out.pieces if isinstance(w, Window)]).astype(int)


@pytest.mark.parametrize("seed", range(24))
def test_each_frame_is_analysed_or_rejected_once(seed):
    delivered = deliver(ORDERLY, seed)
    out, _ = run(delivered.messages, every=1 + seed % 3 * 50, saved=seed % 3 == 2)
    times_analysed = np.bincount(analysed_numbers(out), minlength=SECONDS * 10 * SIZE).reshape(-1, SIZE)
    assert times_analysed.max() == 1
    rejected_at = {row.time for row in rows(out, "rejects") if "accel" in row.topic}
    sent = [(int(m.samples[0]) // SIZE, at) for m, at in delivered.messages if isinstance(m, Frame)]
    rejected = {number for number, at in sent if at in rejected_at}
    analysed = set(np.flatnonzero(times_analysed.any(axis=1)))
    assert {number for number, _ in sent} - analysed == rejected, delivered.troubles
    assert len(rejected) < len(sent) / 10, delivered.troubles  # short overlaps in time
    assert {w.rpm for w in out.pieces if isinstance(w, Window)} == {1200}, delivered.troubles


@pytest.mark.parametrize("seed", range(12))
def test_gaps_hold_the_lost_frames_and_no_other(seed):
    delivered = deliver(ORDERLY, seed, ("loss", "backlog", "repeats"))
    out, _ = run(delivered.messages)
    lost = {int(frame.samples[0]) for frame in delivered.lost}
    orderly = [frame for frame in ORDERLY if isinstance(frame, Frame)]
    assert {int(f.samples[0]) for f in orderly if is_in_gap(out, f.t_us + SECOND // 20)} == lost
    assert len(analysed_numbers(out)) == (len(orderly) - len(lost)) * SIZE
    assert (rows(out, "rejects"), out.problems) == ([], [])
