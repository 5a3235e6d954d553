"""A site's end of the link. It runs beside the workers, and its errors do not stop them."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ...common.errors import InputError
from ...schemas.broker import Broker
from ...schemas.config.fleet_file import Fleet
from ...schemas.config.head_office import HeadOffice
from ...schemas.parcels import CONTROL, Heartbeat, Reply, decode_control
from ...storage.outgoing import LINK, Outgoing
from ..mqtt.client import BrokerError, Distrusted
from ..mqtt.connection import connect
from ..mqtt.delivery import Delivery
from .exchange import Exchange
from .lanes import ALERTS, NOT_URGENT, UP, URGENT
from .latest_rows import latest_rows
from .model_fetcher import ModelFetcher
from .office_connection import OfficeConnection
from .packer import Packer
from .reporter import Reporter
from .stored import not_stored

log = logging.getLogger(__name__)

_STEP_S, _RESTART_S, _STOPPING_S = 0.25, 10, 5
_BEHIND_S = 15  # summaries that are not across this long after their turn are a backlog
_ASK_AGAIN_S = 6  # for a receipt or an answer, and then twice as long each time


@contextmanager
def forwarding(fleet: Fleet, results: Path) -> Iterator[Callable[[], None]]:
    """Gives the function that starts it. Call that once the workers have finished their last commits."""
    if not fleet.head_office:
        log.warning(
            "there is no [head_office], so rows are kept for it: delete %s to end that", results / LINK
        )
    Outgoing(results, [table for lane in UP for table in lane.tables])
    stop = threading.Event()

    def work() -> None:
        while not stop.is_set():
            try:
                if fleet.head_office:
                    Uplink(fleet, fleet.head_office, results).run(stop)
                else:
                    _only_pack(results, stop)
            except Exception as error:
                log.error("forwarding to head office failed, and will go on: %r", error)
                stop.wait(_RESTART_S)

    thread = threading.Thread(target=work, name="uplink", daemon=True)
    try:
        yield thread.start
    finally:
        stop.set()
        if thread.is_alive():
            thread.join(_STOPPING_S + 1)  # it may be waiting for a connection, and can be left at any time


def _only_pack(results: Path, stop: threading.Event) -> None:
    """Parcels take far less room than the files that wait to be packed."""
    packer = Packer(Exchange(results, "up"), results, site="", summaries_s=math.inf)
    while not stop.wait(_RESTART_S):
        packer.pack()


class Uplink:
    def __init__(self, fleet: Fleet, office: HeadOffice, results: Path) -> None:
        self._results, self._own_broker = results, fleet.broker
        self._office, self._connection = office, OfficeConnection(office)
        self._exchange = Exchange(results, "up")
        self._sender = self._exchange.sender(office.site)
        self._packer = Packer(self._exchange, results, office.site, office.summaries_s)
        self._fetcher = ModelFetcher(fleet, results)
        self._reporter = Reporter(results, office.heartbeat_s / 4)
        self._is_answered = False  # on this connection, so we know what head office has
        self._awaits_answer = False
        self._heartbeat_at, self._ask_again_s = -math.inf, _ASK_AGAIN_S
        self._reported = False, False  # whether the last heartbeat said that we are current, and behind
        self._trouble, self._checked_at = None, time.monotonic()

    def run(self, stop: threading.Event) -> None:
        with closing(self._connection):
            while not stop.is_set():
                self._step()
            stopped_at = time.monotonic()
            while self._is_answered and (stopping_s := time.monotonic() - stopped_at) < _STOPPING_S:
                if self._packer.lag_s(*UP) < stopping_s:
                    break
                self._step(is_stopping=True)
            self._send_heartbeat(is_leaving=True)

    def _step(self, *, is_stopping: bool = False) -> None:
        self._reporter.report(len(self._sender.waiting[ALERTS]))
        self._packer.pack(at_once=is_stopping)
        try:
            if self._connection.connect():
                self._send_heartbeat()
            if self._connection.client and self._is_answered:
                self._sender.send(self._connection.client)
            if self._connection.client and self._is_heartbeat_due():
                is_link_busy = self._sender.awaits_receipt or self._connection.awaits_broker
                if self._awaits_answer and not is_link_busy:
                    self._reporter.failed("head office's broker is there, but no `collect` answers")
                self._ask_again_s *= 2 if self._awaits_answer else 1
                self._send_heartbeat()
            self._connection.loop(_STEP_S)
            while self._connection.arrived:
                self._take(self._connection.arrived.pop(0))
        except InputError as error:
            self._reporter.failed(str(error), is_refusal=isinstance(error, Distrusted))
            self._connection.lose(error)
            self._sender.rewind()
            self._is_answered = False

    def _progress(self) -> tuple[bool, bool]:
        """Whether head office has our current alerts and states, and whether it lacks much else."""
        lag_s, office = self._packer.lag_s, self._office
        is_behind = lag_s(*NOT_URGENT) > office.summaries_s + _BEHIND_S
        return lag_s(*URGENT) < office.heartbeat_s, is_behind

    def _is_heartbeat_due(self) -> bool:
        quiet_s = time.monotonic() - self._heartbeat_at
        if self._awaits_answer or self._fetcher.next_piece():
            is_due = quiet_s > self._ask_again_s
        else:
            needs_receipt = self._sender.is_overdue and quiet_s > _ASK_AGAIN_S
            is_due = needs_receipt or self._progress() != self._reported
        return is_due or quiet_s > self._office.heartbeat_s

    def _send_heartbeat(self, *, is_leaving: bool = False) -> None:
        self._heartbeat_at, self._awaits_answer, self._reported = time.monotonic(), True, self._progress()
        if self._heartbeat_at - self._checked_at >= self._office.heartbeat_s:
            self._trouble, self._checked_at = _trouble_with(self._own_broker), self._heartbeat_at
        heartbeat = Heartbeat(
            self._exchange.state.origin,
            self._exchange.receipt(self._office.site),
            self._fetcher.next_piece(),
            self._office.heartbeat_s,
            self._fetcher.offer_checksum,
            self._sender.waiting_bytes,
            *self._reported,
            self._trouble
            or next((f"Its rows are refused: {why}" for why in self._sender.refusals.values()), None),
            is_leaving,
        )
        self._connection.send_heartbeat(heartbeat)

    def _take(self, delivery: Delivery) -> None:
        site, leaf = self._office.site, delivery.topic.rpartition("/")[2]
        if delivery.retained:
            return
        if leaf == CONTROL:
            return self._on_reply(decode_control(delivery.payload, Reply))
        try:
            if parcel := self._exchange.open(site, leaf, delivery.payload):
                parcel.rows = not_stored(self._results, parcel.rows)
                self._packer.pack_findings(parcel.rows)
                self._exchange.accept(site, leaf, delivery.payload, parcel)
                self._exchange.commit()
        except InputError as error:
            log.error("a message from head office is refused: %s", error)
            self._exchange.reject(site, leaf, str(error))
        self._send_heartbeat()

    def _on_reply(self, reply: Reply) -> None:
        if reply.origin != self._exchange.state.origin:  # it is meant for another folder
            return self._send_heartbeat() if reply.wants_answer else None
        if refusal := reply.receipt.rejected.get(CONTROL):
            raise Distrusted(f"head office refuses this site: {refusal.reason}")
        self._connection.answered()
        self._reporter.succeeded()
        if reply.epoch != self._exchange.peer(self._office.site).epoch:
            self._start_over(reply.epoch)
        self._is_answered, self._awaits_answer, self._ask_again_s = True, False, _ASK_AGAIN_S
        if reply.wants_answer:  # it has started again
            self._sender.retry_refused()
        self._sender.settle(reply.receipt)
        if self._fetcher.take(reply) or reply.wants_answer:
            self._send_heartbeat()

    def _start_over(self, epoch: int) -> None:
        """One end is new, or was restored from a backup. Head office keeps only the rows that it lacks."""
        log.info("sending head office all that this folder holds")
        exchange, site = self._exchange, self._office.site
        exchange.peer(site).epoch = 0
        exchange.commit()
        self._sender.clear()
        exchange.outgoing.start_over()
        for lane in URGENT:
            exchange.post(site, lane, latest_rows(self._results, lane), "latest")
        exchange.peer(site).epoch = epoch
        exchange.commit()
        self._packer = Packer(exchange, self._results, site, self._office.summaries_s)


def _trouble_with(own_broker: Broker) -> str | None:
    """While a site's own broker is away its engines keep their states, and nothing watches them."""
    try:
        connect(own_broker).disconnect()
    except BrokerError:
        return "It can't reach its own broker"
    return None
