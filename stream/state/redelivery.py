"""Recognises messages that the saved states already hold, but that the broker sends again."""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable

from ..mqtt.delivery import Delivery

Keys = dict[int, None]  # a set that keeps its order, so that its stored form changes little


class Redeliveries:
    """Remembers messages by packet id and checksum, until two commits after they were acknowledged.

    Timelines drop older repeats of good messages. This also keeps bad ones from being counted twice.
    """

    def __init__(self, saved: bytes) -> None:
        self._unsaved: defaultdict[str, Keys] = defaultdict(dict)  # by topic
        self._saved: Keys = dict.fromkeys(array("Q", saved))
        self._acknowledged: Keys = {}
        self._earlier: Keys = {}
        self._has_new_keys = False

    def is_new(self, delivery: Delivery) -> bool:
        if not delivery.packet_id:
            return True
        key = zlib.crc32(delivery.topic.encode(), delivery.checksum) << 16 | delivery.packet_id
        unsaved = self._unsaved[delivery.topic]
        seen = key in unsaved or key in self._saved or key in self._acknowledged or key in self._earlier
        unsaved[key] = None
        self._has_new_keys |= not seen
        return not seen

    def save(self, is_held: Callable[[str], bool]) -> bytes:
        """For a commit that saves the effects of all messages, but for those on topics that are held."""
        for topic in [topic for topic in self._unsaved if not is_held(topic)]:
            self._saved |= self._unsaved.pop(topic)
        return array("Q", [*self._acknowledged, *self._saved]).tobytes()

    def committed(self, *, acknowledged: bool) -> None:
        if self._has_new_keys:
            self._earlier, self._acknowledged, self._has_new_keys = self._acknowledged, {}, False
            if acknowledged:
                self._acknowledged, self._saved = self._saved, {}
