import os
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crankwatch.common.errors import InputError
from crankwatch.storage.checkpoints import CheckpointWriter, Commit, load_checkpoint

NOISE = np.random.default_rng(0).bytes(300_000)
states = st.none() | st.builds(
    lambda at, size: NOISE[at : at + size], st.integers(0, 99), st.sampled_from([1, 900, 200_000])
)
commits = st.tuples(st.dictionaries(st.sampled_from("abc"), states), st.booleans())


@settings(max_examples=60)
@given(st.lists(commits, max_size=12))
def test_what_was_last_saved_is_loaded_though_engines_come_and_go_and_writes_fail(steps):
    with tempfile.TemporaryDirectory() as folder:
        writer, engines, changed = CheckpointWriter(Path(folder)), {}, set()
        writer.save(saved := Commit())
        for edits, fails in steps:
            engines = {name: state for name, state in (engines | edits).items() if state}
            changed |= edits.keys()
            with patch.object(os, "fsync", side_effect=OSError if fails else None), suppress(OSError):
                writer.save(
                    following := Commit(saved.generation + 1, [str(edits.keys())], set(), engines), changed
                )
                saved, changed = following, set()
            assert load_checkpoint(Path(folder), Commit) == saved


def test_a_commit_writes_no_idle_engine_and_only_the_new_part_of_another(tmp_path):
    engines = {str(number): NOISE[number * 3000 :][:30_000] for number in range(20)}
    (writer := CheckpointWriter(tmp_path)).save(Commit(engines=engines))
    before = (tmp_path / "checkpoint").read_bytes()
    writer.save(Commit(1, engines=engines | {"0": NOISE[-1000:] + engines["0"]}), ["0"])
    assert (tmp_path / "checkpoint").read_bytes() == before
    assert next(tmp_path.glob("changes*")).stat().st_size < 1300


def test_a_state_that_is_held_back_stays_as_it_was_saved_though_a_whole_checkpoint_is_due(tmp_path):
    (writer := CheckpointWriter(tmp_path)).save(Commit(engines={"held": b"old"}))
    for generation in range(1, 4):
        engines = {"held": b"new", "busy": NOISE[generation * 9000 :][:9000]}
        writer.save(Commit(generation, engines=engines), ["busy"], only=True)
    assert load_checkpoint(tmp_path, Commit).engines == engines | {"held": b"old"}
    writer.save(Commit(4, engines=engines), ["held"])
    assert [file.name for file in tmp_path.iterdir()] == ["checkpoint"]


def test_a_missing_file_of_changes_is_damage(tmp_path):
    (writer := CheckpointWriter(tmp_path)).save(Commit())
    for generation in (1, 2):
        writer.save(Commit(generation), [])
    min(tmp_path.glob("changes*")).unlink()
    with pytest.raises(InputError, match="damaged"):
        load_checkpoint(tmp_path, Commit)
