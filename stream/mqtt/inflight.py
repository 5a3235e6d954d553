"""The messages that the broker is waiting to have acknowledged, and how many it allows."""

import time

from .client import MAX_IN_FLIGHT
from .queue_room import Amount

_OLD_LIMIT = 10  # MQTT 3.1.1 has no way to ask for more, and brokers allow 10 to 32
_STALL_S = 0.25


class InFlight:
    """Of one connection: its packet ids mean nothing to the next."""

    def __init__(self) -> None:
        self._limit = MAX_IN_FLIGHT
        self._packet_ids: list[int] = []
        self._taken_at = self._added_at = 0.0
        self._stalled_with = self._bytes = 0

    @property
    def full(self) -> bool:
        return len(self._packet_ids) >= self._limit

    @property
    def owed(self) -> Amount:
        return Amount(len(self._packet_ids), self._bytes)

    @property
    def roomy(self) -> bool:
        """Whether the broker goes on sending while we are slow to acknowledge."""
        return self._limit == MAX_IN_FLIGHT

    def expect(self, *, mqtt5: bool) -> None:
        self._limit = MAX_IN_FLIGHT if mqtt5 else _OLD_LIMIT

    def add(self, packet_id: int, size_bytes: int) -> None:
        self._bytes += size_bytes
        self._packet_ids.append(packet_id)
        self._added_at = time.monotonic()

    def take(self) -> list[int]:
        """The ids to acknowledge, in the order that they came."""
        packet_ids, self._packet_ids, now = self._packet_ids, [], time.monotonic()
        self._bytes = 0
        # Some MQTT 5 brokers keep a limit of their own: the same number comes at once after each commit.
        stalled = self._added_at - self._taken_at < _STALL_S < now - self._added_at
        if stalled and 0 < len(packet_ids) == self._stalled_with:
            self._limit = min(len(packet_ids), self._limit)
        self._stalled_with, self._taken_at = len(packet_ids) if stalled else 0, now
        return packet_ids
