"""The tests of a store run against seaweedfs, in a network namespace that has nothing but loopback."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import polars as pl
import pytest

from crankwatch import fleet
from crankwatch.common.errors import InputError
from crankwatch.fleet.web.report import write_report
from crankwatch.operators.summary import Summary
from crankwatch.schemas.config.storage import Bucket, Storage
from crankwatch.schemas.tables.signal import WindowRow
from crankwatch.storage.archive import trouble_with
from crankwatch.storage.compaction import swap
from crankwatch.storage.compaction.compactor import Compactor
from crankwatch.storage.parquet import append, create_tables
from tests.support.harness import until
from tests.support.isolation import ISOLATE

DAY_US = 86_400 * 10**6
Y2K_US = 10_957 * DAY_US
KEY, SECRET = "tester", "a-secret-for-this-test"
ENDPOINT = "http://127.0.0.1:8333"


def test_against_a_real_store(weed, has_namespaces):
    """Runs the `stored_` functions below."""
    command = [sys.executable, "-m", "pytest", __file__, "-o", "python_functions=stored_", "--tb=short"]
    clean = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}
    done = subprocess.run([*ISOLATE, *command], env=clean, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"archive_days": {"windows": 7}}, "give both"),
        ({"archive": {"url": "bucket", "endpoint": ENDPOINT}}, "s3://BUCKET"),
        ({"archive": {"url": "s3://bucket"}}, "endpoint"),
        ({"archive": {"url": "s3://bucket", "endpoint": "http://me:secret@127.0.0.1"}}, "https://HOST"),
        (
            {
                "archive": {"url": "s3://bucket", "endpoint": ENDPOINT},
                "archive_days": {"windows": 7},
                "retention_days": {"windows": 30},
            },
            "not both",
        ),
    ],
)
def test_mistaken_settings_are_refused(settings, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(settings, Storage)


def test_missing_keys_are_named_at_the_start(tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    with pytest.raises(InputError, match="AWS_ACCESS_KEY_ID"):
        Compactor(tmp_path, Storage(archive=Bucket("s3://bucket", ENDPOINT), archive_days={"windows": 7}))


def stored_uploads_send_the_session_token_and_need_no_right_to_list_or_delete(results, monkeypatch, caplog):
    """Such keys get 403 from AWS for a missing object. This store also refuses everything at first."""
    sizes, tokens, open_for_us = {}, set(), threading.Event()

    class Store(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # else each upload waits a second for "100 Continue"

        def answer(self):
            tokens.add(self.headers["X-Amz-Security-Token"])
            while self.command == "PUT" and (chunk := int(self.rfile.readline(), 16)):
                self.rfile.read(chunk + 2)
            if self.command == "PUT" and open_for_us.is_set():
                sizes[self.path] = self.headers["X-Amz-Decoded-Content-Length"]
            self.send_response(200 if self.path in sizes and self.command != "DELETE" else 403)
            self.send_header("Content-Length", sizes.get(self.path, 0) if self.command == "HEAD" else 0)
            self.send_header("Connection", "close")
            self.end_headers()

        do_PUT = do_HEAD = do_POST = do_GET = do_DELETE = answer

    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, "temporary")
    monkeypatch.setattr(swap, "QUIET_S", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        bucket = Bucket("s3://fleet", f"http://127.0.0.1:{server.server_port}")
        tidy(results, bucket)
        assert "stays as it is" in caplog.text
        open_for_us.set()
        tidy(results, bucket)
        server.shutdown()
    assert (len(sizes), tokens) == (4, {"temporary"})
    assert pl.read_parquet(f"{results}/windows/**/*.parquet").is_empty()


@pytest.fixture(scope="module")
def store(weed, tmp_path_factory):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    folder = tmp_path_factory.mktemp("s3")
    user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    options = (
        "server -dir=. -ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=8 "
        "-master.electionTimeout=200ms -master.heartbeatInterval=50ms -s3 "
        "-s3.config=users.json -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock"
    )
    settings = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # it waits 15 s before a second volume
    with (
        pytest.MonkeyPatch.context() as patch,
        subprocess.Popen(
            [weed, *options.split()], cwd=folder, env=settings, stderr=subprocess.DEVNULL
        ) as server,
    ):
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setattr(swap, "QUIET_S", 0.01)
        from pyarrow.fs import S3FileSystem

        client = S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=ENDPOINT,
            allow_bucket_creation=True,
        )

        def ready():
            with suppress(OSError), socket.create_connection(("127.0.0.1", 8333)):
                client.create_dir("fleet")
                with client.open_output_stream("fleet/ready") as probe:
                    probe.write(b"yes" * 1000)
                return True

        try:
            until(ready, 200)
            yield client
        finally:
            server.kill()


def commit(results, day, minute):
    rest = (0.5, "cycle", 240, None, 1.0 + day, "ok", None, None, None, None, None)
    rows = [
        WindowRow("7", "a", Y2K_US + day * DAY_US + (minute * 120 + n) * 500_000, *rest) for n in range(10)
    ]
    summary = Summary("7")
    rows += summary.add(list(rows))
    rows += summary.flush()
    append(results, rows)


@pytest.fixture
def results(tmp_path):
    create_tables(tmp_path / "results")
    for day, minute in ((0, 0), (0, 1), (1, 0)):
        commit(tmp_path / "results", day, minute)
    return tmp_path / "results"


@pytest.fixture
def bucket(store):
    return Bucket(f"s3://fleet/{uuid.uuid4().hex}", ENDPOINT)


def tidy(results, bucket, days=8, passes=2):
    storage = Storage(archive=bucket, archive_days={"windows": 7, "minutes": 7})
    for _ in range(passes):
        Compactor(results, storage).tidy(time.time_ns() + days * DAY_US * 1000)


def counts(results):
    """Windows in the folder alone, and by our queries of `windows` and of `minutes`."""
    both = fleet.Results(results)
    local = pl.read_parquet(f"{results}/windows/**/*.parquet").height
    return local, both.scan("windows").collect().height, fleet.running_hours(both)["windows"].item()


def objects(store, bucket):
    from pyarrow.fs import FileSelector

    found = store.get_file_info(FileSelector(bucket.url.removeprefix("s3://"), True, True))
    return [each for each in found if each.is_file]


def stored_days_move_once_compacted_and_old_enough_and_reports_read_both(results, store, bucket, tmp_path):
    write_report(results, tmp_path / "before.csv", sheet="days")
    tidy(results, bucket, days=6)
    assert counts(results) == (30, 30, 30)
    tidy(results, bucket)
    assert counts(results) == (0, 30, 30)
    assert len(objects(store, bucket)) == 4
    write_report(results, tmp_path / "after.csv", sheet="days")
    assert (tmp_path / "after.csv").read_text() == (tmp_path / "before.csv").read_text()

    commit(results, 0, 5)  # late, for a day that has moved
    commit(results, 2, 0)
    assert counts(results) == (20, 50, 50)
    write_report(results, tmp_path / "report.html")
    assert "25 s of running" in (tmp_path / "report.html").read_text()
    tidy(results, bucket)
    assert counts(results) == (0, 50, 50)


def stored_copies_from_a_move_that_was_cut_short_never_count_twice(results, store, bucket, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Compactor, "_remove", lambda *_: None)
        tidy(results, bucket)
    assert len(objects(store, bucket)) == 4
    assert counts(results) == (30, 30, 30)
    commit(results, 1, 5)  # which must not be merged with files that were copied
    tidy(results, bucket)
    assert counts(results) == (0, 40, 40)
    assert len(objects(store, bucket)) == 6


def stored_nothing_is_lost_while_the_store_refuses(results, bucket, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "the-wrong-secret")
        assert trouble_with(bucket)
        tidy(results, bucket)
        assert counts(results) == (30, 30, 30)
    assert trouble_with(bucket) is None
    assert trouble_with(msgspec.structs.replace(bucket, url="s3://never-made")) == "there is no such bucket"
    assert "stays as it is" in caplog.text
    assert "the-wrong-secret" not in caplog.text
    tidy(results, bucket)
    assert counts(results) == (0, 30, 30)


def stored_days_that_cannot_be_read_are_an_error_and_not_a_short_report(
    results, store, bucket, tmp_path, monkeypatch
):
    tidy(results, bucket)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="archive can't be read"):
        patch.setenv("AWS_SECRET_ACCESS_KEY", "the-wrong-secret")
        write_report(results, tmp_path / "report.html")
    store.delete_dir_contents(bucket.url.removeprefix("s3://"))
    with pytest.raises(InputError, match="archive can't be read"):
        write_report(results, tmp_path / "report.html")
