"""What the link to head office costs, how soon alerts cross it, and whether it loses a row."""

import os
import random
import signal
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from benchmarks.dashboard import dashboard, made_up, time_alerts, time_pages
from crankwatch import fleet
from crankwatch.fleet import actions
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.parcels import CONTROL, Heartbeat, encode_parcels, topic_of
from crankwatch.schemas.receipts import Receipt
from crankwatch.schemas.tables.alerts import AlertRow
from crankwatch.storage.parquet import append
from crankwatch.stream.sites.lanes import SUMMARIES, forwarded
from crankwatch.stream.sites.stored import rows_of, scan
from tests.support.harness import Mosquitto, Run, count, make_certificate, run_parts, scratch, table, until
from tests.support.load import Load, Wire, trained_model
from tests.support.made_up_fleet import connect, make_fleet
from tests.support.sites import Collect, Link, differences, secure_broker, site

HEADERS = 2 * 52  # bytes of TCP and IP for a segment, and for its acknowledgement


@dataclass
class Office:
    folder: Path
    broker: Mosquitto
    collector: Collect

    @property
    def results(self):
        return self.folder / "office"

    def settings(self, link, name):
        login = {"ca_file": f"{self.folder}/broker.pem", "password_file": f"{self.folder}/{name}.password"}
        return {"url": f"mqtts://127.0.0.1:{link.port}", **login}


@contextmanager
def secure_office(*sites):
    folder = scratch()
    certificate, key = make_certificate(folder)
    login = f'ca_file = "{certificate}"\nusername = "head-office"\npassword_file = "head-office.password"'
    (folder / "office.toml").write_text(f"[broker]\n{login}")
    with (
        secure_broker(folder, certificate, key, *sites) as broker,
        Collect(
            f"mqtts://127.0.0.1:{broker.port}", folder / "office", "--config", folder / "office.toml"
        ) as one,
    ):
        yield Office(folder, broker, one)


def ten_minutes(count):
    """The rows of a healthy diesel with a cam mark, a model and one channel, in steady state."""
    engine = SimulatedEngine("genset")
    kind = TypeSettings(**msgspec.structs.asdict(engine.engine_type))
    pipeline = Pipeline(
        Fleet(types={"diesel": kind}, engines={"genset": Engine("diesel")}), trained_model(engines=2)
    )

    def run(minutes):
        rows = []
        for _ in range(minutes):
            for message in engine.run(60, rpm=1600, load=1):
                pipeline.push(message)
            rows += pipeline.process()
        return rows

    run(3)
    engine.skip(5 * 3600)  # past the denser samples of its first hours
    run(10)
    return [run(10) for _ in range(count)]


def traffic():
    """The site's clock runs 120 times as fast: summaries every 5 s, and a heartbeat each second."""
    periods, north, rounds = ten_minutes(6), scratch(), {}
    with secure_office("north") as office, Mosquitto(scratch()) as own, Link(office.broker.port) as link:
        settings = office.settings(link, "north") | {"summaries_s": 5, "heartbeat_s": 1}
        with site(results=north, fleet=Fleet(broker=Broker(own.url)), **settings):
            until(lambda: count(office.results, "links"))
            for name, batches in ("heartbeats alone", [[]] * 3), ("with one engine", periods):
                time.sleep(5)
                before = np.array([link.bytes, link.segments])
                for rows in batches:
                    append(north, rows)
                    time.sleep(5)
                time.sleep(7)  # for the last receipt
                rounds[name] = np.array([link.bytes, link.segments]) - before, 5 * len(batches) + 7
        assert not differences(office.results, north)
    (idle, idle_s), (busy, busy_s) = rounds.values()
    heartbeats, engine = idle / idle_s * 720, (busy - idle / idle_s * busy_s) / len(periods) * 144
    for name, (size, segments) in ("A site's heartbeats", heartbeats), ("Each engine", engine):
        print(
            f"{name}: {size / 1e6:.2f} MB a day in TLS, {(size + HEADERS * segments) / 1e6:.2f} with TCP/IP"
        )


def backlog():
    """A week of made-up summaries of 20 engines waits, and the link comes back at 64 kbit/s."""
    north, week = scratch(), scratch()
    make_fleet(week, 20, 7)
    with (
        secure_office("north") as office,
        Mosquitto(scratch()) as own,
        Link(office.broker.port, 8000) as link,
    ):
        with site(results=north, fleet=Fleet(broker=Broker(own.url)), **office.settings(link, "north")):
            until(lambda: count(office.results, "links"))
            link.is_cut = True
            for name in ("alerts", "status", "records", *SUMMARIES.tables):
                append(north, rows_of(name, forwarded(name, scan(week, name))))
            parcels = north / ".crankwatch/link/parcels"
            until(lambda: len([*parcels.rglob("summaries/*")]) > 1, 300)
            print(f"{sum(file.stat().st_size for file in parcels.rglob('*.parcel')) / 1e6:.1f} MB wait")
            for number in range(8):
                now_us, name = time.time_ns() // 1000, f"alert {number}"
                append(
                    north,
                    [
                        AlertRow(
                            "genset-0001", now_us, name, "drift", "level", "raised", "critical", name, now_us
                        )
                    ],
                )
                link.is_cut = False
                until(lambda name=name: name in table(office.results, "alerts")["id"])
                when = "while the link is full" if number else "as the link comes back"
                print(f"An alert {when}: {time.time() - now_us / 1e6:.1f} s")
                time.sleep(random.Random(number).uniform(3, 9))


def collecting(sites=500, seconds=120):
    """One client sends, in real time, what each site of 20 engines would. All have one engine's rows."""
    folder, rows = scratch(), ten_minutes(1)[0]
    append(folder, rows)
    own = [row for name in SUMMARIES.tables for row in rows_of(name, forwarded(name, scan(folder, name)))]
    hello = msgspec.msgpack.encode(Heartbeat(1, Receipt(), is_current=True))
    due = [(120 * n / sites, topic_of(f"site-{n}", "up", CONTROL), hello) for n in range(sites)]
    for n in range(sites * seconds // 600):
        copies = [msgspec.structs.replace(row, engine=f"genset-{n}-{k}") for k in range(20) for row in own]
        due += [
            (600 * n / sites, topic_of(f"site-{n}", "up", "summaries"), one) for one in encode_parcels(copies)
        ]
    with Mosquitto(folder, persistent=False) as broker, Collect(broker.url, folder / "office") as collector:
        wire = Wire(broker.port)
        wire.send((topic, payload) for _, topic, payload in due[:sites])
        time.sleep(5)
        began, before_s = time.monotonic(), collector.cpu_s()
        for at_s, topic, payload in sorted(due):
            time.sleep(max(began + at_s - time.monotonic(), 0))
            wire.send([(topic, payload)])
        share = (collector.cpu_s() - before_s) / (time.monotonic() - began)
        until(lambda: table(folder / "office", "minutes")["engine"].n_unique() == 20 * sites * seconds // 600)
        print(f"{sites} sites of 20 engines: {share:.1%} of a core, {collector.memory_mb():.0f} MB")


def pages():
    """A month of summaries, in a year of all else. It is kept in FOLDER, if the environment names one."""
    with made_up(10_000, 30, at_office=True, older_days=335) as folder:
        connect(folder, 10_000)
        with dashboard(folder) as (address, pid):
            time_pages(folder, address, pid, 10_000, seconds=150)  # so that some visits meet a renewal
            time_alerts(folder, address)


def upsets(total=100):
    """Two sites watch three simulated engines each, whose limits raise alerts. Both ends take actions."""
    rng, stop, names = random.Random(int(os.environ.get("SEED", 0))), threading.Event(), ("north", "south")
    with secure_office(*names) as office, ExitStack() as stack:
        links, runs = [stack.enter_context(Link(office.broker.port, 8000)) for _ in names], []
        for first, (name, link) in enumerate(zip(names, links, strict=True)):
            own, config = stack.enter_context(Mosquitto(scratch())), office.folder / f"{name}.toml"
            settings = office.settings(link, name) | {"site": name, "summaries_s": 3, "heartbeat_s": 2}
            limits = {
                f"genset-{n}": {"limits": {"velocity_mm_s": {"warning": 0.01}}}
                for n in range(3 * first, 3 * first + 3)
            }
            config.write_bytes(msgspec.toml.encode({"head_office": settings, "engines": limits}))
            runs.append(stack.enter_context(Run(own.url, office.folder / name, "--config", config)))
            threading.Thread(target=_stream, args=(own.port, 3 * first, stop), daemon=True).start()
        folders = [office.results, *(office.folder / name for name in names)]
        until(lambda: count(office.results, "alerts") >= 6)
        targets = [
            rng.choice([*links, *runs, office.collector, office.collector, office.broker])
            for _ in range(total)
        ]
        for target in targets:
            results = fleet.Results(rng.choice(folders))
            actions.acknowledge(results, rng.choice(fleet.open_alerts(results)["id"].to_list()))
            time.sleep(rng.uniform(0, 4))
            if isinstance(target, Link):
                target.is_cut = True
                time.sleep(rng.uniform(0.1, 3))
                target.is_cut = False
            else:
                target.stop(signal.SIGKILL)
                target.start()
        stop.set()
        until(lambda: count(office.results, "applied") == total, 400)
        time.sleep(10)
        assert [run.stop() for run in runs] == [0, 0]
        print(dict(pl.Series([type(target).__name__ for target in targets]).value_counts().rows()))
        print(
            {
                name: count(office.results, name)
                for name in ("alerts", "actions", "status", "minutes", "measures")
            }
        )
        print("Tables that differ:", differences(*folders) or "none")


def _stream(port, first, stop):
    load, wire = Load(3), Wire(port)
    load.start_s = time.time()
    while not stop.wait(max(load.start_s + load.step / 10 - time.time(), 0)):
        wire.send(load.messages(range(first, first + 3)))
        load.step += 1


if __name__ == "__main__":
    run_parts(__doc__, traffic, backlog, collecting, pages, upsets)
