import itertools
import os
import socket
from contextlib import suppress

import numpy as np
import pytest
from msgspec.structs import replace

from crankwatch.common.errors import InputError
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import Engine, Fleet
from crankwatch.schemas.tables import TABLES
from crankwatch.schemas.tables.signal import FeatureRow, RejectRow, WindowRow
from crankwatch.storage import parquet
from crankwatch.storage.commits import Replaced, Store
from crankwatch.storage.state_files import STATE, save
from crankwatch.stream.rejects import OVERFLOW, Rejects
from crankwatch.stream.scaling.sharding import load_sharding, shards_of
from crankwatch.stream.state.checkpoint import Checkpoint
from crankwatch.stream.state.journal import Delivery, Journal
from tests.support.harness import table

DAY = 86_400_000_000
ROWS = [RejectRow("a", 20_000 * DAY - 1, "why"), RejectRow("b", 20_000 * DAY, "why")]


FLEET = Fleet(broker=Broker("mqtt://127.0.0.1"))  # never connected to


@pytest.fixture
def shard(tmp_path):
    with shards_of(FLEET, tmp_path) as (shard,):
        yield shard


def test_every_table_scans_from_the_start(shard):
    assert all(table(shard.results, name).is_empty() for name in TABLES)


def test_rows_are_partitioned_by_utc_date(tmp_path):
    parquet.append(tmp_path, ROWS)
    assert sorted(path.name for path in (tmp_path / "rejects").iterdir()) == [
        "date=2024-10-03",
        "date=2024-10-04",
    ]


def test_stored_figures_keep_five_digits_and_whole_counts_and_odd_values_stay(tmp_path):
    exact = np.array([0, -32_767, 65_535, np.nan, -np.inf, np.finfo("f4").max], "f4")
    noise = np.random.default_rng(0).lognormal(0, 9, 1000).astype("f4")
    windows = [
        WindowRow("e", "x", 0, 0.1, "cycle", rpm, 0.8, None, "ok", None, None, None, None, None)
        for rpm in (None, 1500)
    ]
    parquet.append(tmp_path, [*windows, *(FeatureRow("e", "x", 0, "m", one) for one in (exact, noise))])
    first, second = (one.to_numpy() for one in table(tmp_path, "features")["values"])
    np.testing.assert_array_equal(first, exact)
    np.testing.assert_allclose(second, noise, rtol=1e-5)
    assert not any(second.view("u4") % 128)
    assert table(tmp_path, "windows").select("rpm", "rms").rows() == [(None, None), (1500, None)]


@pytest.mark.parametrize("syncs", range(9))
def test_a_crash_at_any_step_keeps_rows_and_state_together(shard, monkeypatch, syncs):
    store, left = Store(shard.results, shard.folder, Checkpoint), list(range(syncs))
    store.checkpoint.engines["e"] = b"state"
    with monkeypatch.context() as patch, suppress(IndexError):
        patch.setattr(os, "fsync", lambda _: left.pop())
        store.commit(ROWS)
        store.publish()
    engines = Store(shard.results, shard.folder, Checkpoint).checkpoint.engines
    assert table(shard.results, "rejects").height == 2 * len(engines) == (2 if syncs > 4 else 0)


@pytest.mark.parametrize("syncs", range(8))
def test_a_worker_that_is_replaced_at_any_step_commits_whole_or_not_at_all(shard, monkeypatch, syncs):
    stale, steps, successors = Store(shard.results, shard.folder, Checkpoint), itertools.count(), []
    stale.checkpoint.engines["e"] = b"state"
    monkeypatch.setattr(
        os,
        "fsync",
        lambda _: next(steps) == syncs and successors.append(Store(shard.results, shard.folder, Checkpoint)),
    )
    with pytest.raises((Replaced, FileNotFoundError)):
        stale.commit(ROWS)
        stale.publish()
        stale.commit(ROWS)
    successors[0].commit([])
    engines = Store(shard.results, shard.folder, Checkpoint).checkpoint.engines
    assert table(shard.results, "rejects").height == 2 * len(engines) == (2 if syncs > 4 else 0)


def test_engines_stay_with_the_workers_that_had_them_in_format_1(tmp_path):
    """Every engine went by its hash then, and the file `discovered` named the unlisted ones."""
    fleet = replace(FLEET, engines={"genset-4": Engine()})
    with shards_of(fleet, tmp_path, count=2):
        state = tmp_path / STATE
    save({"name": load_sharding(tmp_path).name, "epoch": 0, "count": 2}, state / "layout")
    save({"Süd 1": {"x": 10**15}}, state / "discovered")
    (state / "home").write_bytes(f"{socket.gethostname()}:{tmp_path.resolve()}".encode())
    with shards_of(fleet, tmp_path, count=2) as (_, second):
        assert second.filters() == ["crankwatch/Süd 1/#", "crankwatch/genset-4/#"]


def test_a_second_run_on_the_folder_is_refused(shard):
    with pytest.raises(InputError, match="already running"), shards_of(FLEET, shard.results):
        pass


@pytest.mark.parametrize(
    "harm", [lambda data: data[:-1], lambda data: b"", lambda data: data[:20] + b"!" + data[21:], None]
)
def test_a_damaged_checkpoint_is_never_a_fresh_start(shard, harm):
    path = shard.folder / "checkpoint"
    path.write_bytes(harm(path.read_bytes())) if harm else path.unlink()
    with pytest.raises(InputError, match="damaged"):
        Store(shard.results, shard.folder, Checkpoint)


def test_the_journal_gives_back_whole_batches(tmp_path):
    journal, batch = Journal(tmp_path), [Delivery("t", b"payload", 1, 2)]
    journal.append(7, batch)
    journal.append(7, batch)
    assert (journal.read(7), journal.read(8)) == (batch * 2, [])
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-3])
    assert journal.read(7) == batch


def test_a_flood_of_rejects_is_counted_in_few_rows():
    rejects, rows = Rejects(), []
    for commit in range(20):
        for number in range(5000):
            rejects.add(RejectRow(f"{commit}/{number}" + "x" * 5000, 0, "bad"))
        rows += rejects.take()
    assert sum(row.count for row in rows) == 100_000
    assert len(rows) < 2100
    assert rows[-1].reason == OVERFLOW
    assert max(len(row.topic) for row in rows) == 300
