"""Which sites head office can see, and which are cut off."""

import logging
import time
from dataclasses import dataclass, field

from ...schemas.parcels import Heartbeat
from ...schemas.signals import SECOND
from ...schemas.tables.alerts import AlertRow
from ...schemas.tables.sites import LINK_ROWS_EVERY_S, LinkRow, LinkState
from ...schemas.times import format_time
from ..notify.outbox import ALL_ENGINES
from .exchange import Peer

log = logging.getLogger(__name__)

_MISSED_HEARTBEATS = 2.5


@dataclass
class _Site:
    due_at: float  # of a heartbeat that shows its states to be current
    heartbeat: Heartbeat | None = None
    heard_at: float = field(default_factory=time.monotonic)
    state: LinkState | None = None  # as last written


class Presence:
    """`peers` are those of the checkpoint. A site that has never been heard is cut off too."""

    def __init__(self, peers: dict[str, Peer]) -> None:
        self._peers, now = peers, time.monotonic()
        self._sites = {
            name: _Site(now + _MISSED_HEARTBEATS * peer.heartbeat_s) for name, peer in peers.items()
        }
        self._all_written_at = now

    def is_taken(self, name: str, origin: int) -> bool:
        """Whether another folder still speaks for this site."""
        peer, site = self._peers.get(name), self._sites.get(name)
        if not (peer and site) or peer.origin in (0, origin) or peer.has_left:
            return False
        return time.monotonic() - site.heard_at < _MISSED_HEARTBEATS * peer.heartbeat_s

    def hear(self, name: str, heartbeat: Heartbeat, now_us: int) -> None:
        now, peer = time.monotonic(), self._peers[name]
        due_at = now + _MISSED_HEARTBEATS * heartbeat.heartbeat_s
        site = self._sites.setdefault(name, _Site(due_at))
        site.heartbeat, site.heard_at, peer.heartbeat_s = heartbeat, now, heartbeat.heartbeat_s
        peer.has_left = heartbeat.is_leaving
        if heartbeat.is_current and not heartbeat.trouble:
            site.due_at, peer.heard_us, peer.is_cut_off = due_at, now_us, False

    def changes(self, now_us: int, *, has_broker: bool) -> tuple[list[LinkRow], list[tuple[str, AlertRow]]]:
        """The rows to write, and with each site the alert to send of it."""
        now, rows, alerts = time.monotonic(), [], []
        if write_all := now - self._all_written_at > LINK_ROWS_EVERY_S:
            self._all_written_at = now
        for name, site in self._sites.items():
            peer, heartbeat = self._peers[name], site.heartbeat
            peer.is_cut_off |= now > site.due_at
            if not (peer.is_cut_off or heartbeat):
                continue  # head office has just started
            is_behind = heartbeat is None or heartbeat.is_behind or peer.heard_us is None
            state = "cut_off" if peer.is_cut_off else "catching_up" if is_behind else "connected"
            if state != site.state or write_all:
                site.state, reason = state, _reason(site, peer, has_broker) if peer.is_cut_off else None
                rows.append(
                    LinkRow(
                        name,
                        now_us,
                        state,
                        peer.heard_us,
                        heartbeat.waiting_bytes if heartbeat else 0,
                        reason,
                    )
                )
                if peer.is_cut_off == (peer.alerted_us is None):
                    alerts.append((name, _alert(rows[-1], peer)))
        return rows, alerts


def _reason(site: _Site, peer: Peer, has_broker: bool) -> str:
    if peer.has_left:
        return "Crankwatch was stopped there"
    if not has_broker:
        return "Head office can't reach its own broker"
    if site.heartbeat and site.heartbeat.trouble:
        return site.heartbeat.trouble
    if site.heartbeat and time.monotonic() - site.heard_at < _MISSED_HEARTBEATS * peer.heartbeat_s:
        return "Its alerts and states are still on their way"
    return "Nothing is heard from it" if peer.origin else "It has never been heard"


def _alert(link: LinkRow, peer: Peer) -> AlertRow:
    """Raises or clears. It is only sent: the `links` table is its record."""
    raised_us = peer.alerted_us or link.time
    peer.alerted_us = raised_us if peer.is_cut_off else None
    since = f" since {format_time(link.heard)}" if link.heard else ""
    message = f"The site is cut off{since}. {link.reason}." if peer.is_cut_off else "The site is heard again."
    event = "raised" if peer.is_cut_off else "cleared"
    log.log(logging.WARNING if peer.is_cut_off else logging.INFO, "%s: %s", link.site, message)
    alert_id = f"{link.site}-{raised_us // SECOND}"
    return AlertRow(
        ALL_ENGINES, link.time, alert_id, "offline", "cut_off", event, "warning", message, raised_us
    )
