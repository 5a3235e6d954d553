"""Recognises messages that were committed, but whose acknowledgement never reached the broker."""

import zlib
from array import array

from ..mqtt.delivery import Delivery


class Redeliveries:
    """Remembers the last two commits' messages, by packet id and checksum.

    Timelines drop older repeats of good messages. This also keeps bad ones from being counted twice.
    """

    def __init__(self, saved: bytes) -> None:
        self._earlier: set[int] = set(array("Q", saved))
        self._previous: set[int] = set()
        self._current: set[int] = set()

    def is_new(self, delivery: Delivery) -> bool:
        if not delivery.packet_id:
            return True
        key = zlib.crc32(delivery.payload, zlib.crc32(delivery.topic.encode())) << 16 | delivery.packet_id
        seen = key in self._current or key in self._previous or key in self._earlier
        self._current.add(key)
        return not seen

    def save(self) -> bytes:
        if self._current:
            self._earlier, self._previous, self._current = self._previous, self._current, set()
        return array("Q", [*self._earlier, *self._previous]).tobytes()
