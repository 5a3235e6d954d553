"""Head office's end of every site's link: it takes their messages, commits, and replies."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from ...common.errors import InputError
from ...schemas.config.fleet_file import Fleet
from ...schemas.config.head_office import is_site_name
from ...schemas.limits import MAX_SITES
from ...schemas.parcels import CONTROL, Heartbeat, Reply, decode_control, new_id, topic_of
from ...schemas.receipts import Receipt, Rejected
from ...schemas.tables.signal import RejectRow
from ..logs import ErrorLog
from ..mqtt.client import BrokerError, Client
from ..mqtt.connection import connect, subscribe
from ..mqtt.delivery import Delivery
from ..mqtt.replies import Replies
from ..rejects import Rejects
from .exchange import Exchange
from .lanes import ALERTS
from .latest_rows import corrections
from .names import Names
from .offered_models import OfferedModels
from .presence import Presence
from .restored_gaps import fillings, signal_ends
from .site_actions import post_all_actions, post_new_actions
from .site_notifier import SiteNotifier
from .stored import not_stored

log = logging.getLogger(__name__)

COMMIT_S, _URGENT_COMMIT_S, _RETRY_S = 2.0, 0.3, 1.0
_CONTEST_S = 5  # another `collect` takes the connection back well within this
_MOST_ROWS = 200_000  # of one commit


class Office:
    def __init__(self, fleet: Fleet, results: Path, models: OfferedModels) -> None:
        self._fleet, self._results, self._models = fleet, results, models
        self._exchange = exchange = Exchange(results, "down")
        for site in fleet.sites:
            exchange.peer(site)
        for site in exchange.state.peers.keys() - {*fleet.sites} if fleet.sites else ():
            del exchange.state.peers[site]
        self._names, self._presence = Names(fleet, results), Presence(exchange.state.peers)
        self._replies, self._rejects = Replies(), Rejects()
        self._notifier = SiteNotifier(exchange.state.outbox, fleet, self._replies.announce, results)
        self._client: Client | None = None
        self._connected_at = 0.0
        self._arrived: list[Delivery] = []
        self._heartbeats: dict[str, Heartbeat] = {}  # the last of each site, until it is answered
        self._restored: set[str] = set()  # the sites that have lost rows, since the last commit
        self._committed_at, self._is_urgent = time.monotonic(), False
        self._broker_errors, self._refusals = ErrorLog(log), ErrorLog(log)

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
        self._connected_at = time.monotonic()
        self._broker_errors.succeeded()
        self._commit(asks_all=True)
        return self._client

    def _lose(self, error: BrokerError) -> None:
        is_contested = self._client and time.monotonic() - self._connected_at < _CONTEST_S
        hint = ", perhaps to another `collect`, as a broker takes only one" if is_contested else ""
        self._broker_errors.failed(f"{error}{hint}; trying again")
        if self._client:
            self._client.disconnect()
        self._client = None
        for site in self._exchange.state.peers:
            self._exchange.sender(site).rewind()

    def _listen(self, client: Client) -> None:
        self._replies.send(client, hellos=False)
        client.loop(0.1)
        arrived, self._arrived[:] = self._arrived[:], []
        for delivery in arrived:
            self._take(delivery)
        for site in self._heartbeats.keys() - self._exchange.unanswered:
            self._reply(site)

    def _take(self, delivery: Delivery) -> None:
        _, site, _, leaf = delivery.topic.split("/", 3)
        if delivery.retained:
            return
        heartbeat = None
        try:
            if leaf == CONTROL:
                self._on_heartbeat(site, heartbeat := decode_control(delivery.payload, Heartbeat))
            else:
                self._on_parcel(site, leaf, delivery.payload)
        except InputError as error:
            self._refusals.failed(f"{delivery.topic[:300]!r} is refused: {error}")
            self._rejects.add(RejectRow(delivery.topic, delivery.arrival_us, str(error)))
            if heartbeat:
                refusal = Receipt(rejected={CONTROL: Rejected(1, str(error))})
                self._publish(site, Reply(heartbeat.origin, refusal))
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

    def _on_heartbeat(self, site: str, heartbeat: Heartbeat) -> None:
        self._admit(site)
        if self._presence.is_taken(site, heartbeat.origin):
            raise InputError(f"another results folder speaks for {site!r}: each `run` needs its own `site`")
        peer, sender = self._exchange.peer(site), self._exchange.sender(site)
        if heartbeat.origin != peer.origin:  # it is new, or was restored from a backup
            if engines := self._names.engines_of(site):
                if peer.origin:  # or it is head office that was restored
                    self._commit_rows_of(site)
                    peer.signal_ends = signal_ends(self._results, engines)
                self._restored.add(site)
            peer.origin, peer.epoch, self._is_urgent = heartbeat.origin, new_id(), True
            self._exchange.unanswered.add(site)
        sender.settle(heartbeat.receipt)
        self._presence.hear(site, heartbeat, _now_us())
        self._heartbeats[site] = heartbeat

    def _on_parcel(self, site: str, leaf: str, payload: bytes) -> None:
        self._admit(site)
        lane = self._exchange.incoming_lane(leaf)
        self._is_urgent |= lane.is_urgent
        if not (parcel := self._exchange.open(site, leaf, payload)):
            return
        self._names.to_office(site, parcel.rows, _now_us())
        if parcel.kind != "new":
            self._commit_rows_of(site)
        if parcel.kind == "latest":
            engines = self._names.engines_of(site)
            parcel.rows = corrections(self._results, lane, engines, parcel.rows, _now_us())
        elif parcel.kind == "old" or lane is ALERTS:  # a restored site applies its actions again
            parcel.rows = not_stored(self._results, parcel.rows)
        parcel.rows += fillings(self._results, parcel.rows, self._exchange.peer(site).signal_ends)
        self._exchange.accept(site, leaf, payload, parcel)
        self._notifier.add_parcel(parcel, site, _now_us())

    def _commit_rows_of(self, site: str) -> None:
        """Call it before reading what is stored of a site."""
        if site in self._exchange.with_new_rows:
            self._commit()

    def _is_commit_due(self) -> bool:
        every_s = _URGENT_COMMIT_S if self._is_urgent else COMMIT_S
        return time.monotonic() - self._committed_at > every_s or len(self._exchange.rows) > _MOST_ROWS

    def _commit(self, *, always: bool = False, asks_all: bool = False) -> None:
        """With `asks_all`, each site is asked for a heartbeat at once."""
        exchange = self._exchange
        links, alerts = self._presence.changes(_now_us(), has_broker=bool(self._client))
        for site, alert in alerts:
            self._notifier.add([alert], site)
        exchange.rows += [*links, *self._names.take_new(), *self._rejects.take(), *self._notifier.reports()]
        has_actions = post_new_actions(exchange, self._names)
        post_all_actions(exchange, self._names, self._results, self._restored)
        sites = exchange.unanswered | exchange.posted_to
        if always or exchange.rows or sites or has_actions:
            exchange.commit()
        asks_all |= self._models.refresh()
        for site in sites.union(exchange.state.peers) if asks_all else sites:
            self._reply(site, wants_answer=asks_all)
        self._notifier.deliver()
        self._committed_at, self._is_urgent, self._restored = time.monotonic(), False, set()

    def _reply(self, site: str, *, wants_answer: bool = False) -> None:
        """Tell a site what is committed, answer its last heartbeat, and send what waits for it."""
        peer = self._exchange.peer(site)
        reply = Reply(peer.origin, self._exchange.receipt(site), None, peer.epoch, wants_answer)
        if asked := self._heartbeats.pop(site, None):
            reply.piece = asked.piece and self._models.piece(asked.piece)
            reply.offer = None if asked.offer == self._models.checksum else self._models.offer
        self._publish(site, reply)
        if self._client:
            self._exchange.sender(site).send(self._client)

    def _publish(self, site: str, reply: Reply) -> None:
        if self._client:
            self._client.publish(topic_of(site, "down", CONTROL), msgspec.msgpack.encode(reply))


def _now_us() -> int:
    return time.time_ns() // 1000
