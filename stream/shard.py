"""A shard: the engines that one worker answers for, and the topics that carry them."""

import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import msgspec

from ..schemas.config.fleet_file import Fleet
from ..schemas.config.mapping import topic_filter, topic_pattern
from ..schemas.mapping.decoder import Decoder
from ..schemas.receipts import HELLO, MARK
from ..schemas.topics import SUBSCRIPTIONS, engine_topic, unescape
from ..storage.state_files import STATE

_OURS = "crankwatch/"
_HELLOS = f"{_OURS}+/{HELLO}"


def engine_of(topic: str, fleet: Fleet) -> str | None:
    """The engine, where the topic alone tells it."""
    if topic.startswith(_OURS):
        return unescape(topic.split("/")[1])
    matches = (topic_pattern(mapping.topic).fullmatch(topic) for mapping in fleet.mappings)
    return next((match["engine"] for match in matches if match and "engine" in match.groupdict()), None)


class Shard(msgspec.Struct, frozen=True):
    """The `assigned` engines are divided by a hash of their names, and the first shard has all others.

    So the first subscribes to everything, and an engine that nobody has listed loses no message.
    """

    fleet: Fleet
    results: Path
    model: Path | None
    session: str  # its MQTT client id, and the name of its folder
    index: int = 0
    count: int = 1
    assigned: frozenset[str] = frozenset()
    retiring: bool = False  # it takes only what the broker has queued for it

    @property
    def folder(self) -> Path:
        return self.results / STATE / self.session

    @property
    def overloaded_file(self) -> Path:
        """The first shard's worker makes this file, to ask that the engines are divided anew."""
        return self.folder.with_name(f"{self.session.rpartition('-')[0]}-0") / "overloaded"

    @property
    def mark_topic(self) -> str:
        return engine_topic(self.session, MARK)

    def hashes_here(self, engine: str) -> bool:
        return self.index == zlib.crc32(engine.encode()) % self.count

    def owns(self, engine: str | None) -> bool:
        return self.hashes_here(engine) if engine and engine in self.assigned else self.index == 0

    def filters(self) -> list[str]:
        """A topic that doesn't name its engine goes to every shard, and each keeps its own engines."""
        if self.retiring:
            return [self.mark_topic]
        everything = Decoder(self.fleet).topics
        if self.index == 0:
            return [*everything, _HELLOS]
        named = [mapping.topic for mapping in self.fleet.mappings if "{engine}" in mapping.topic]
        narrowed = {*map(topic_filter, named), *SUBSCRIPTIONS}
        filters = [one for one in everything if one not in narrowed]
        for engine in sorted(filter(self.owns, self.assigned)):
            filters.append(engine_topic(engine, "#"))  # one for each, as some brokers allow only 50
            if not set(engine) & set("/+#"):
                filters += [topic_filter(topic.replace("{engine}", engine)) for topic in named]
        return list(dict.fromkeys(filters))

    def topic_test(self) -> Callable[[str], bool]:
        """Tells whether a message on a topic may concern this shard, without decoding it."""
        ours = [topic_pattern(one) for one in (*SUBSCRIPTIONS, _HELLOS)]
        siblings = [topic_pattern(one.topic) for m in self.fleet.mappings for one in m.siblings.values()]

        @lru_cache(maxsize=2**16)
        def wants(topic: str) -> bool:
            if topic.startswith(_OURS) and not any(pattern.fullmatch(topic) for pattern in ours):
                return self.retiring and topic == self.mark_topic
            engine = engine_of(topic, self.fleet)
            return engine is None or self.owns(engine) or any(one.fullmatch(topic) for one in siblings)

        return wants
