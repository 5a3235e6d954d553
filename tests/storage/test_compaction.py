import errno
import fcntl
import io
import os
import shutil
import stat
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from crankwatch.schemas.config.storage import Storage
from crankwatch.schemas.tables.alerts import WaveformRow
from crankwatch.schemas.tables.signal import ContextRow, GapRow, WindowRow
from crankwatch.storage.compaction import merging, swap
from crankwatch.storage.compaction.compactor import Compactor
from crankwatch.storage.compaction.merging import due, due_by_size
from crankwatch.storage.locks import reading
from crankwatch.storage.parquet import append, create_tables
from crankwatch.storage.partitions import files_in, partitions

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="compaction needs Linux")

MINUTE_NS = 60 * 10**9
DAY_NS = 1440 * MINUTE_NS
Y2K_US = int(datetime(2000, 1, 1, tzinfo=UTC).timestamp() * 1e6)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(swap, "QUIET_S", 0.01)
    monkeypatch.setattr(swap, "PATIENCE_S", 0.05)


def commit(results, number, start_us=Y2K_US):
    start = start_us + number * 75_000
    rest = (0.075, "cycle", 1600, None, number / 7, "ok", None, None, None, None, None)
    append(results, [WindowRow(engine, "a", start, *rest) for engine in ("7", "007", "Süd 1")])


@pytest.fixture
def results(tmp_path):
    create_tables(tmp_path)
    for number in range(6):
        commit(tmp_path, number)
    return tmp_path


def windows(results):
    return pl.scan_parquet(f"{results}/windows/**/*.parquet").sort("engine", "start").collect()


def files(results):
    return files_in(results / "windows" / "date=2000-01-01")


def tidy(results, days=1, **storage):
    Compactor(results, Storage(**storage)).tidy(time.time_ns() + days * DAY_NS)


def test_merging_keeps_every_row_for_every_reader(results):
    before = windows(results)
    tidy(results)
    assert len(files(results)) == 1
    assert windows(results).equals(before)
    total = before["rms"].sum()
    assert duckdb.sql(f"select sum(rms) from '{results}/windows/**/*.parquet'").fetchall()[0][
        0
    ] == pytest.approx(total)
    assert pd.read_parquet(results / "windows").rms.sum() == pytest.approx(total)


def test_a_growing_day_is_swapped_a_few_times_an_hour_and_its_newest_commits_stay(tmp_path):
    present, swaps, most = [], 0, 0
    for second in range(2, 3600, 2):
        now_ns = second * 10**9
        present.append(tmp_path / f"{now_ns}-x.parquet")
        present[-1].touch()
        if second % 60 == 0 and (merged := due(present, False, now_ns)):
            present, swaps = present[len(merged) :], swaps + 1
            assert len(present) > 60
        most = max(most, len(present))
    assert swaps == 4
    assert most <= 480


def test_a_large_day_of_trends_has_few_files_and_then_one_that_late_rows_leave_alone(tmp_path):
    sizes, written, most = {}, 0, 0

    def add(at_ns, size):
        sizes[file := tmp_path / f"{at_ns}-{size}.merged.parquet"] = size
        with file.open("wb") as sparse:
            sparse.truncate(size)

    def tidied(past, now_ns):
        size = sum(map(sizes.pop, due_by_size(sorted(sizes), past, now_ns)))
        if size:
            add(now_ns, size)
        return size

    for now_ns in range(DAY_NS * 2, DAY_NS * 3, 15 * MINUTE_NS):
        add(now_ns, 17 * 2**20)
        written += tidied(False, now_ns) + tidied(False, now_ns)
        most = max(most, len(sizes))
    written += tidied(True, DAY_NS * 4)
    assert (most, len(sizes)) == (11, 1)
    assert written < 3 * sum(sizes.values())
    add(DAY_NS * 5, 20 * 2**20)
    assert not tidied(True, DAY_NS * 6)


@pytest.mark.parametrize(("overlap_bytes", "is_sorted"), [(2**20, True), (0, False)])
def test_trends_that_exceed_the_memory_are_merged_in_order_of_engine(
    tmp_path, monkeypatch, overlap_bytes, is_sorted
):
    monkeypatch.setattr(merging, "_ROW_GROUP_BYTES", 300)
    monkeypatch.setattr(merging, "_SMALL_BYTES", 0)
    monkeypatch.setattr(merging, "_WORTH_SORTING_BYTES", 0)
    partition = tmp_path / "context" / "date=2000-01-01"
    engines = [f"{name} {number}" for name in ("Süd", "Sz", "007") for number in range(20)]
    for lot in range(3):
        append(tmp_path, [ContextRow(name, Y2K_US + lot, "kw", lot) for name in engines[lot:]])
        newest = files_in(partition)[-1]
        merging.merge("context", [newest], partition, threading.Event())
        newest.unlink()
    before = pl.read_parquet(files_in(partition)).sort("engine", "time")
    monkeypatch.setattr(merging, "_MEMORY_BYTES", 500)
    monkeypatch.setattr(merging, "_OVERLAP_BYTES", overlap_bytes)
    tidy(tmp_path)
    (file,) = files_in(partition)
    assert pq.read_metadata(file).num_row_groups > 3
    assert pl.read_parquet(file).sort("engine", "time").equals(before)
    assert pl.read_parquet(file).equals(before) == is_sorted


def test_a_reader_that_listed_the_old_files_fails_and_does_not_count_wrongly(results):
    listed = pl.scan_parquet(files(results))
    tidy(results)
    with pytest.raises(FileNotFoundError):
        listed.collect()


def test_readers_count_rightly_or_fail_during_commits_and_compaction(results):
    committed, counts, done = [6], [], threading.Event()
    pattern = f"{results}/windows/**/*.parquet"
    readers = [
        lambda: pl.scan_parquet(pattern).select(pl.len()).collect().item(),
        lambda: duckdb.sql(f"select count(*) from '{pattern}'").fetchall()[0][0],
        lambda: len(pd.read_parquet(results / "windows", columns=["rms"])),
    ]

    def read():
        while not done.wait(0.07):
            least = committed[0]
            try:
                count = readers[len(counts) % 3]()
            except (OSError, duckdb.IOException):
                continue
            counts.append((3 * least, count, 3 * committed[0] + 3))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        while len(counts) < 15 and reader.is_alive():
            commit(results, committed[0])
            committed[0] += 1
            tidy(results)
    finally:
        done.set()
        reader.join()
    assert len(counts) >= 15
    assert all(least <= count <= most for least, count, most in counts)
    assert len(files(results)) == 1


@pytest.mark.parametrize("storage", [{}, {"retention_days": {"windows": 1}}])
def test_a_commit_from_a_machine_that_still_sees_the_old_folder_is_kept(results, tmp_path_factory, storage):
    commit(elsewhere := tmp_path_factory.mktemp("elsewhere"), 99)
    old = os.open(files(results)[0].parent, os.O_RDONLY)
    tidy(results, 3, **storage)
    (late,) = files(elsewhere)
    os.rename(late, late.name, dst_dir_fd=old)
    os.close(old)
    tidy(results)
    assert windows(results).height == (3 if storage else 21)


def test_a_commit_made_while_merging_is_kept(results, monkeypatch):
    real = swap._watching
    monkeypatch.setattr(swap, "_watching", lambda folder: (commit(results, 99), real(folder))[1])
    tidy(results)
    assert (len(files(results)), windows(results).height) == (2, 21)


@pytest.mark.parametrize("hold", ["lock", "listing"])
def test_no_file_goes_while_a_reader_holds_the_lock_or_lists_the_folder(results, hold):
    before = files(results)
    tidying = threading.Thread(target=tidy, args=[results])
    with reading(results if hold == "lock" else results / "gaps"):
        tidying.start()
        for _ in range(2000):
            if hold == "listing":
                files(results)
            tidying.join(0.0002)
        assert files(results) == before
    tidying.join()
    assert len(files(results)) == 1


KILLED = """
import itertools, os, sys, time
from pathlib import Path
from crankwatch.schemas.config.storage import Storage
from crankwatch.storage.compaction import compactor as compaction, swap

swap.QUIET_S = swap._LISTING_S = 0
for step, results in enumerate(sys.argv[1:], 1):
    if pid := os.fork():
        os.waitpid(pid, 0)
        continue
    calls = itertools.count(1)
    def die(frame, event, called):
        name = frame.f_code.co_name if event == "return" else getattr(called, "__name__", "")
        risky = event in ("c_call", "return") and name in ("fsync", "link", "write_table", "exchange")
        if risky and next(calls) == step:
            os._exit(9)
    sys.setprofile(die)
    compaction.Compactor(Path(results), Storage()).tidy(time.time_ns() + 10**14)
    os._exit(0)
"""


def test_a_crash_at_any_step_loses_and_doubles_nothing(results, tmp_path_factory):
    before = windows(results)
    copies = [shutil.copytree(results, tmp_path_factory.mktemp("crash") / "results") for _ in range(6)]
    subprocess.run([sys.executable, "-c", KILLED, *copies], check=True, timeout=120)
    assert {len(files(copy)) for copy in copies} == {1, 6}  # some died before the swap, and some after
    for copy in copies:
        assert windows(copy).equals(before)
        tidy(copy)
        tidy(copy)
        assert windows(copy).equals(before)
        assert len(files(copy)) == 1
        assert not os.listdir(copy / ".crankwatch" / "compacting")  # noqa: PTH208


def test_a_damaged_file_is_named_once_and_nothing_is_removed(results, caplog):
    before = files(results)
    before[2].write_bytes(b"not Parquet")
    compactor = Compactor(results, Storage())
    for _ in range(2):
        compactor.tidy(time.time_ns() + DAY_NS)
    assert files(results) == before
    assert [before[2].name in record.message for record in caplog.records] == [True]


def test_a_file_system_that_cannot_exchange_is_named_once_and_still_gets_retention(
    results, monkeypatch, caplog
):
    monkeypatch.setattr(swap, "_RENAME_EXCHANGE", -1)  # refused, as NFS refuses the real flag
    compactor = Compactor(results, Storage(retention_days={"windows": 30}))
    for days, rows in ((1, 18), (2, 18), (31, 0)):
        compactor.tidy(time.time_ns() + days * DAY_NS)
        assert windows(results).height == rows
    assert ["will not be merged" in record.message for record in caplog.records] == [True]


def test_nothing_is_deleted_without_a_retention(results):
    tidy(results, days=5000)
    assert windows(results).height == 18


def test_retention_counts_from_writing_too_and_leaves_other_tables_and_scans_working(results):
    append(results, [GapRow("7", "a", Y2K_US, Y2K_US + 1, None)])
    commit(results, 0, start_us=(time.time_ns() + 5 * DAY_NS) // 1000)
    tidy(results, days=29, retention_days={"windows": 30})
    assert windows(results).height == 21
    tidy(results, days=31, retention_days={"windows": 30})
    assert windows(results).height == 3
    tidy(results, days=40, retention_days={"windows": 30})
    assert windows(results).height == 0
    assert len(partitions(results, "gaps")) == 2


def test_retention_makes_room_on_a_full_disk(results, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "mkdir", full)
    monkeypatch.setattr(io, "open", full)
    with pytest.raises(OSError, match="No space"):
        tidy(results, days=31, retention_days={"windows": 30})
    assert {path.name for path in results.rglob("*.parquet")} == {"0-empty.parquet"}


def test_locks_follow_the_rules_of_nfs(results, monkeypatch):
    """A file must be open for reading to take a shared lock, and for writing to take an exclusive one."""
    flock = fcntl.flock

    def as_on_nfs(file, how):
        forbidden = os.O_WRONLY if how & fcntl.LOCK_SH else os.O_RDONLY
        is_file = stat.S_ISREG(os.fstat(file if isinstance(file, int) else file.fileno()).st_mode)
        if is_file and fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == forbidden:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        flock(file, how)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    commit(results, 99)
    tidy(results)
    assert (len(files(results)), windows(results).height) == (1, 21)


def test_retention_keeps_the_waveforms_of_baselines_and_alerts(results):
    samples = np.zeros(8, np.float32)
    for day, role in ((0, "sample"), (0, "baseline"), (0, "alert"), (1, "sample")):
        append(
            results,
            [WaveformRow("7", "a", Y2K_US + day * DAY_NS // 1000, role, None, 1e4, None, None, samples)],
        )
    tidy(results, days=31, retention_days={"waveforms": 30})
    kept = sorted(results.glob("waveforms/*/*"))
    assert pl.read_parquet(kept)["role"].to_list() == ["baseline", "alert"]
    tidy(results, days=32, retention_days={"waveforms": 30})
    assert sorted(results.glob("waveforms/*/*")) == kept


def test_it_stops_at_once(results):
    with Compactor(results, Storage()):
        pass
    assert "compactor" not in [thread.name for thread in threading.enumerate()]
