"""A shard: the engines that one worker answers for, and the topics that carry them."""

import zlib
from pathlib import Path

import msgspec

from ..schemas.config.fleet_file import Fleet
from ..schemas.config.mapping import topic_filter, topic_pattern
from ..schemas.mapping.decoder import Decoder
from ..schemas.receipts import HELLO
from ..schemas.topics import LEAVES, engine_topic, unescape
from ..storage.state_files import STATE, load

Discovered = dict[str, dict[str, int]]  # for each engine and channel, the time of a frame that no shard got
HELLOS = f"crankwatch/+/{HELLO}"


def engine_of(topic: str, fleet: Fleet) -> str | None:
    """The engine, where the topic alone tells it."""
    if topic.startswith("crankwatch/"):
        return unescape(topic.split("/")[1])
    matches = (topic_pattern(mapping.topic).fullmatch(topic) for mapping in fleet.mappings)
    return next((match["engine"] for match in matches if match and "engine" in match.groupdict()), None)


def discovered_file(results: Path) -> Path:
    return results / STATE / "discovered"


class Shard(msgspec.Struct, frozen=True):
    fleet: Fleet
    results: Path
    model: Path | None
    session: str  # its MQTT client id, and the name of its folder
    index: int = 0
    count: int = 1

    @property
    def folder(self) -> Path:
        return self.results / STATE / self.session

    def owns(self, engine: str | None) -> bool:
        """What belongs to no engine belongs to the first shard."""
        return self.count == 1 or self.index == (zlib.crc32(engine.encode()) % self.count if engine else 0)

    def discovered(self) -> Discovered:
        found = load(discovered_file(self.results), Discovered) if self.count > 1 else {}
        return {engine: channels for engine, channels in found.items() if self.owns(engine)}

    def topics(self) -> list[str]:
        """A topic that doesn't name its engine goes to every shard, and each keeps its own engines."""
        everything = Decoder(self.fleet).topics
        if self.count == 1:
            return [*everything, HELLOS]
        engines = [*filter(self.owns, self.fleet.engines), *self.discovered()]
        named = [mapping.topic for mapping in self.fleet.mappings if "{engine}" in mapping.topic]
        narrowed = set(map(topic_filter, named))
        topics = [
            topic for topic in everything if topic not in narrowed and not topic.startswith("crankwatch/")
        ]
        for engine in engines:
            topics += [engine_topic(engine, leaf) for leaf in (*LEAVES, HELLO)]
            if not set(engine) & set("/+#"):
                topics += [topic_filter(topic.replace("{engine}", engine)) for topic in named]
        return list(dict.fromkeys(topics))
