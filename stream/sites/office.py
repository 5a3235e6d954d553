"""`crankwatch collect`: head office's end of every site's link."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path

import msgspec

from ...common.batches import grouped
from ...common.errors import InputError
from ...schemas.config.fleet_file import Fleet
from ...schemas.config.head_office import is_site_name
from ...schemas.limits import MAX_SITES
from ...schemas.parcels import GREETING, OfficeGreeting, SiteGreeting, decode_greeting, new_id, topic_of
from ...schemas.receipts import Receipt, Rejected
from ...schemas.signals import SECOND
from ...schemas.tables import Row
from ...schemas.tables.alerts import ActionRow, AlertRow
from ...schemas.tables.history import AuthorRow
from ...schemas.tables.listings import ListingRow
from ...schemas.tables.signal import RejectRow
from ...storage import parquet
from ...storage.compaction.compactor import Compactor
from ...storage.locks import PRIVATE, running
from ...storage.state_files import STATE
from ..mqtt.address import address_of
from ..mqtt.client import BrokerError, Client
from ..mqtt.connection import connect, subscribe
from ..mqtt.delivery import Delivery
from ..mqtt.replies import Replies
from ..notify.notifier import Notifier
from ..notify.routes import routes_of
from ..rejects import Rejects
from .exchange import Exchange
from .lanes import ACTIONS, ALERTS, STATES
from .names import Names
from .offering import Offering
from .presence import Presence
from .standing import corrections, standing
from .stored import all_rows, not_stored

log = logging.getLogger(__name__)

COMMIT_S, _URGENT_COMMIT_S, _RETRY_S = 2.0, 0.3, 1.0
_URGENT = {lane.name: lane for lane in (ALERTS, STATES)}
_MOST_ROWS = 200_000  # of one commit
_NEWS_US = 86_400 * SECOND  # of a site's history, only alerts this new are notified


def collect(
    fleet: Fleet,
    results: Path,
    stop: threading.Event,
    on_ready: Callable[[], None],
    model: Path | None = None,
) -> None:
    """Work until `stop` is set."""
    offering, results, on_ready = Offering(fleet, model), results.absolute(), cache(on_ready)
    routes_of(fleet)
    address_of(fleet.broker)
    if (results / STATE).exists():
        raise InputError(f"`crankwatch run` has used {results}: head office needs a folder of its own")
    parquet.create_tables(results)
    compactor, complaint = Compactor(results, fleet.storage), None
    compactor.delete_expired(time.time_ns(), wait=False)
    with running(results), compactor:
        connect(fleet.broker).disconnect()  # not before, as it may throw a running one off the broker
        while not stop.is_set():
            try:
                with closing(Office(fleet, results, offering)) as office:
                    office.run(stop, on_ready)
            except OSError as error:  # the sites keep what is not committed
                if complaint != (complaint := error.strerror):
                    log.error("can't write the results: %s; trying again", complaint)
                stop.wait(5 * _RETRY_S)


class Office:
    def __init__(self, fleet: Fleet, results: Path, offering: Offering) -> None:
        self._fleet = fleet = msgspec.structs.replace(fleet, time_zones=dict(fleet.time_zones))
        self._results, self._offering = results, offering
        self._learn_zones(all_rows(results, ListingRow.table))
        self._exchange = exchange = Exchange(results, "down")
        for site in fleet.sites:
            exchange.peer(site)
        for site in exchange.state.peers.keys() - {*fleet.sites} if fleet.sites else ():
            del exchange.state.peers[site]
        self._names, self._presence = Names(fleet, results), Presence(exchange.state.peers)
        self._replies, self._rejects = Replies(), Rejects()
        relay_folder = results / PRIVATE / "relay"
        self._notifier = Notifier(exchange.state.outbox, fleet, self._replies.announce, relay_folder)
        self._client: Client | None = None
        self._arrived: list[Delivery] = []
        self._greeted: dict[str, SiteGreeting] = {}  # the last of each site, until it is answered
        self._committed_at, self._is_urgent = time.monotonic(), False
        self._complaint: str | None = None

    def run(self, stop: threading.Event, on_ready: Callable[[], None]) -> None:
        while not stop.is_set():
            try:
                self._listen(self._client or self._connect())
                on_ready()
            except BrokerError as error:
                self._lose(error)
                stop.wait(_RETRY_S)
            if self._is_commit_due():
                self._commit()
        self._commit(always=True)

    def close(self) -> None:
        self._notifier.close()
        if self._client:
            self._client.disconnect()

    def _connect(self) -> Client:
        """Nothing need wait at the broker, as a site sends again what it has no receipt for."""
        self._client = connect(
            self._fleet.broker, self._arrived.append, session="cw-head-office", lasting=False
        )
        subscribe(self._client, [topic_of("+", "up", "+")], qos=0)
        self._complaint = None
        self._commit()
        self._ask_all()
        return self._client

    def _lose(self, error: BrokerError) -> None:
        if str(error) != self._complaint:
            log.warning("%s; trying again", error)
        if self._client:
            self._client.disconnect()
        self._client, self._complaint = None, str(error)
        for site in self._exchange.state.peers:
            self._exchange.sender(site).rewind()

    def _listen(self, client: Client) -> None:
        self._replies.send(client, hellos=False)
        client.loop(0.1)
        arrived, self._arrived[:] = self._arrived[:], []
        for delivery in arrived:
            self._take(delivery)
        for site in self._greeted.keys() - self._exchange.unanswered:
            self._greet(site)

    def _take(self, delivery: Delivery) -> None:
        _, site, _, leaf = delivery.topic.split("/", 3)
        if delivery.retained:
            return
        greeting = None
        try:
            if leaf == GREETING:
                self._on_greeting(site, greeting := decode_greeting(delivery.payload, SiteGreeting))
            else:
                self._on_parcel(site, leaf, delivery.payload)
        except InputError as error:
            if (complaint := f"{delivery.topic[:300]!r} is refused: {error}") != self._complaint:
                log.warning("%s", complaint)
            self._complaint = complaint
            self._rejects.add(RejectRow(delivery.topic, delivery.arrival_us, str(error)))
            if greeting:
                refusal = Receipt(rejected={GREETING: Rejected(1, str(error))})
                self._publish(site, OfficeGreeting(greeting.origin, refusal))
            elif site in self._exchange.state.peers:
                self._exchange.reject(site, leaf, str(error))

    def _admit(self, site: str) -> None:
        peers = self._exchange.state.peers
        if site in peers:
            return
        if self._fleet.sites or not is_site_name(site):
            raise InputError(f"{site[:40]!r} is not among the `sites` of head office's fleet file")
        if len(peers) >= MAX_SITES:
            raise InputError(f"head office takes at most {MAX_SITES:,} sites")

    def _on_greeting(self, site: str, greeting: SiteGreeting) -> None:
        self._admit(site)
        if self._presence.is_taken(site, greeting.origin):
            raise InputError(f"another results folder speaks for {site!r}: each `run` needs its own `site`")
        peer, sender = self._exchange.peer(site), self._exchange.sender(site)
        if greeting.origin != peer.origin:  # it is new, or was restored from a backup
            if self._names.engines_of(site):
                self._post_actions(
                    [row for table in ACTIONS.tables for row in all_rows(self._results, table)], site
                )
            peer.origin, peer.epoch, self._is_urgent = greeting.origin, new_id(), True
            self._exchange.unanswered.add(site)
        sender.settle(greeting.receipt)
        self._presence.hear(site, greeting, _now_us())
        self._greeted[site] = greeting

    def _on_parcel(self, site: str, lane: str, payload: bytes) -> None:
        self._admit(site)
        self._is_urgent |= lane in _URGENT
        if not (parcel := self._exchange.open(site, lane, payload)):
            return
        self._names.to_office(site, parcel.rows, _now_us())
        if parcel.kind != "new" and site in self._exchange.with_new_rows:
            self._commit()  # as it is compared with what is stored
        if parcel.kind == "standing":
            ours = standing(self._results, _URGENT.get(lane, STATES), self._names.engines_of(site))
            parcel.rows = corrections(ours, parcel.rows)
        elif parcel.kind == "old":
            parcel.rows = not_stored(self._results, parcel.rows)
        self._exchange.accept(site, lane, payload, parcel)
        self._learn_zones(parcel.rows)
        self._notifier.add(_without_old_alerts(parcel.rows) if parcel.kind == "old" else parcel.rows, site)

    def _learn_zones(self, rows: list[Row]) -> None:
        """Notifications give a site's own time, as the dashboard does."""
        listings = (row for row in rows if type(row) is ListingRow)
        self._fleet.time_zones.update(
            {row.site: row.time_zone for row in listings if row.site and row.time_zone}
        )

    def _post_actions(self, rows: list[Row], only_site: str | None = None) -> None:
        authors = {row.action: row for row in rows if type(row) is AuthorRow}
        actions = [row for row in rows if type(row) is ActionRow]
        for site, own in grouped(actions, lambda action: self._names.site_of(action.engine)).items():
            if site and only_site in (None, site):
                for action in own:
                    self._names.to_site(action)
                signed = [authors[action.id] for action in own if action.id in authors]
                self._exchange.post(site, ACTIONS, [*signed, *own])

    def _is_commit_due(self) -> bool:
        every_s = _URGENT_COMMIT_S if self._is_urgent else COMMIT_S
        return time.monotonic() - self._committed_at > every_s or len(self._exchange.rows) > _MOST_ROWS

    def _commit(self, *, always: bool = False) -> None:
        exchange, (links, alerts) = self._exchange, self._presence.changes(_now_us())
        for site, alert in alerts:
            self._notifier.add([alert], site)
        exchange.rows += [*links, *self._names.take_new(), *self._rejects.take(), *self._notifier.reports()]
        self._post_actions(exchange.take(files := exchange.outgoing.files(ACTIONS.tables)))
        sites = exchange.unanswered | exchange.posted_to
        if always or exchange.rows or sites or files:
            exchange.commit()
        for site in sites:
            self._greet(site)
        self._notifier.deliver()
        if self._offering.refresh():
            self._ask_all()
        self._committed_at, self._is_urgent = time.monotonic(), False

    def _ask_all(self) -> None:
        for site in self._exchange.state.peers:
            self._greet(site, wants_answer=True)

    def _greet(self, site: str, *, wants_answer: bool = False) -> None:
        """Tell a site what is committed, answer its last greeting, and send what waits for it."""
        peer = self._exchange.peer(site)
        greeting = OfficeGreeting(peer.origin, self._exchange.receipt(site), None, peer.epoch, wants_answer)
        if asked := self._greeted.pop(site, None):
            greeting.piece = asked.piece and self._offering.piece(asked.piece)
            greeting.offer = None if asked.offer == self._offering.checksum else self._offering.offer
        self._publish(site, greeting)
        if self._client:
            self._exchange.sender(site).send(self._client)

    def _publish(self, site: str, greeting: OfficeGreeting) -> None:
        if self._client:
            self._client.publish(topic_of(site, "down", GREETING), msgspec.msgpack.encode(greeting))


def _now_us() -> int:
    return time.time_ns() // 1000


def _without_old_alerts(rows: list[Row]) -> list[Row]:
    """Leaves out those that are long past, or that were raised and have cleared."""
    alerts = [row for row in rows if type(row) is AlertRow]
    raised, cleared = ({row.id for row in alerts if row.event == event} for event in ("raised", "cleared"))
    over, since_us = raised & cleared, _now_us() - _NEWS_US
    return [row for row in rows if type(row) is not AlertRow or (row.time > since_us and row.id not in over)]
