import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from crankwatch.common.errors import InputError
from crankwatch.schemas.config.storage import Storage
from crankwatch.schemas.tables.signal import GapRow, RejectRow
from crankwatch.storage.analysis_state import analysis_store
from crankwatch.storage.backup import back_up
from crankwatch.storage.compaction import swap
from crankwatch.storage.compaction.compactor import Compactor
from crankwatch.storage.parquet import create_tables
from tests.support.harness import count, until

ROWS = [RejectRow("a", 10**15, "why"), GapRow("e", "x", 10**15, 10**15 + 1, None)]


def test_rows_and_state_agree_though_commits_and_compaction_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(swap, "QUIET_S", 0.01)
    monkeypatch.setattr(swap, "PATIENCE_S", 0.02)
    create_tables(results := tmp_path / "results")
    store, done, generations = analysis_store(results), threading.Event(), set()

    def until_done(step):
        while not done.wait(0.005):
            step()

    with ThreadPoolExecutor() as pool:
        steps = [lambda: store.commit(ROWS, []), lambda: Compactor(results, Storage()).tidy(4 * 10**18)]
        tasks = [pool.submit(until_done, step) for step in steps]
        try:
            for number in range(8):
                until(lambda: store.checkpoint.generation > max(generations, default=0))
                back_up(results, backup := tmp_path / str(number))
                rows = count(backup, "rejects"), count(backup, "gaps")
                generations.add(generation := analysis_store(backup).checkpoint.generation)
                assert rows == (generation, generation)
        finally:
            done.set()
    assert [task.exception() for task in tasks] == [None, None]


def test_a_backup_overwrites_nothing(tmp_path, crankwatch):
    create_tables(results := tmp_path / "results")
    crankwatch("backup", results, "--out", tmp_path / "backup")
    for target in (tmp_path / "backup", results / "inside", tmp_path):
        with pytest.raises(InputError, match="new or empty"):
            back_up(results, target)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup", "results"]
