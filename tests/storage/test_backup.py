import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from crankwatch.common.errors import InputError
from crankwatch.schemas.config.storage import Storage
from crankwatch.schemas.tables.alerts import AlertRow
from crankwatch.schemas.tables.signal import GapRow, RejectRow
from crankwatch.storage.analysis_state import analysis_store
from crankwatch.storage.backup import back_up
from crankwatch.storage.compaction import swap
from crankwatch.storage.compaction.compactor import Compactor
from crankwatch.storage.parquet import append, create_tables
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


def test_a_read_only_folder_is_backed_up_and_refuses_an_action_plainly(tmp_path):
    create_tables(results := tmp_path / "results")
    append(results, [AlertRow("e", 10**15, "a1", "drift", "level", "raised", "warning", "Louder", 10**15)])
    subprocess.run(["chmod", "-R", "a-w", results], check=True)
    bound_by_modes = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    program = [*bound_by_modes, sys.executable, "-c", "from crankwatch.cli.main import main; main()"]
    subprocess.run([*program, "backup", results, "--out", tmp_path / "backup"], check=True)
    assert count(tmp_path / "backup", "alerts") == 1
    refusal = subprocess.run([*program, "acknowledge", results, "a1"], capture_output=True, check=False)
    assert f"can't write to {results} (Permission denied)" in refusal.stderr.decode()
