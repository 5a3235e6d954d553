"""What arrives from a fleet's sensors, and what is wrong with it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...common.error_text import listing
from ...common.errors import InputError
from ...operators.windowing.windowed import Windowed
from ...operators.windowing.windower import Windower
from ...schemas.config.fleet_file import Fleet
from ...schemas.config.mapping import topic_pattern
from ...schemas.mapping.decoder import Decoder
from ...schemas.mapping.sparkplug_payload import metric_names
from ...schemas.paths import as_list
from ...schemas.payloads import parse
from ...schemas.readings import readings_by_name
from ...schemas.receipts import COMMITTED, HELLO
from ...schemas.signals import SECOND, Crank, Frame, Message, Window
from ...schemas.tables.signal import GapRow, RejectRow
from ...schemas.topics import SUBSCRIPTIONS
from .channel_check import Channel

_OURS = [topic_pattern(topic) for topic in SUBSCRIPTIONS]
_FROM_WORKERS = [topic_pattern(f"crankwatch/+/{leaf}") for leaf in (COMMITTED, HELLO, "alert")]
_HELD_BYTES = 2**27


class Survey:
    """Takes whatever the broker sends, and cuts windows from it as the pipeline would."""

    def __init__(self, fleet: Fleet) -> None:
        self.channels: dict[tuple[str, str], Channel] = defaultdict(Channel)
        self.cranks: dict[str, Counter[str]] = defaultdict(Counter)  # messages by what they hold
        self.readings: dict[str, dict[str, float]] = defaultdict(dict)  # each controller's latest, by name
        self.rejects: Counter[tuple[str, str]] = Counter()  # by topic and reason
        self.unmatched: dict[str, str] = {}  # topic, and the shape of its payload
        self.engines: dict[str, Windower] = {}
        self._problems: dict[tuple[str, str | None, str], str | None] = {}  # by engine, channel and cause
        self._fleet, self._decoder = fleet, Decoder(fleet)

    def hear(self, messages: Iterable[tuple[str, bytes, int]]) -> None:
        """Topics, payloads and times of arrival. Work is put off, as it would delay the next arrival."""
        held, size = [], 0
        for message in messages:
            held.append(message)
            size += len(message[1])
            if size > _HELD_BYTES:
                self._decode(held)
                held, size = [], 0
        self._decode(held)
        for engine, windower in self.engines.items():
            windower.flush(self._fleet.type_of(engine), out := Windowed())
            self._count(out)

    def findings(self) -> Iterator[str]:
        yield from sorted(self._sensor_findings(), key=lambda finding: finding.partition(": ")[0])
        yield from self._fleet_findings()

    def _sensor_findings(self) -> Iterator[str]:
        alerted: dict[tuple[str, str | None], set[str]] = defaultdict(set)
        for (engine, name, cause), message in self._problems.items():
            if message:
                alerted[engine, name].add(cause)
                yield f"{engine!r}{f', channel {name!r}' if name else ''}: {message}"
        for (engine, name), channel in self.channels.items():
            for finding in channel.findings(alerted[engine, name] | alerted[engine, None]):
                yield f"{engine!r}, channel {name!r}: {finding}"

    def _fleet_findings(self) -> Iterator[str]:
        listed, shaking = self._fleet.engines, {engine for engine, _ in self.channels}
        unlisted = self.engines.keys() - listed if listed else ()
        groups = {
            "Speed or readings, but no vibration": self.engines.keys() - shaking,
            "Power but no load, as their type has no `rated_kw`": [
                engine
                for engine, readings in self.readings.items()
                if "kw" in readings and "load" not in readings and not self._fleet.type_of(engine).rated_kw
            ],
            "In the fleet file, but silent": listed.keys() - self.engines,
            "Not in the fleet file, so taken for four-strokes": unlisted,
            "Channels in the fleet file, but silent": [
                f"{engine}: {name}"
                for engine in self.engines
                for name in self._fleet.channels_of(engine)
                if (engine, name) not in self.channels
            ],
        }
        yield from (f"{title}: {listing(sorted(names))}" for title, names in groups.items() if names)

    def _decode(self, heard: list[tuple[str, bytes, int]]) -> None:
        for topic, payload, arrival_us in heard:
            if self._decoder.is_mapped(topic) or _matches(_OURS, topic):
                decoded = self._decoder.decode(topic, payload, arrival_us)
                self.rejects.update((topic, refusal.reason) for refusal in decoded.refusals)
                for message in decoded.messages:
                    self._take(message, arrival_us)
            elif topic not in self.unmatched and not _matches(_FROM_WORKERS, topic):
                self.unmatched[topic] = _shape(topic, payload)

    def _take(self, message: Message, arrival_us: int) -> None:
        if isinstance(message, Frame):
            channel, count = self.channels[message.engine, message.channel], len(message.samples)
            channel.stated_hz = message.rate_hz
            channel.frames.append((message.t_us, message.index, count))
            behind_s = (arrival_us - message.t_us) / SECOND - count / message.rate_hz
            channel.behind_s = min(channel.behind_s, behind_s)
        elif isinstance(message, Crank):
            self.cranks[message.engine].update(_contents(message))
        else:
            self.readings[message.engine] |= readings_by_name(message)
        windower = self.engines.setdefault(message.engine, Windower(message.engine))
        engine_type = self._fleet.type_of(message.engine)
        windower.push(message, engine_type, arrival_us, out := Windowed())
        windower.cut(engine_type, out)
        self._count(out)

    def _count(self, out: Windowed) -> None:
        for window in out.pieces:
            if isinstance(window, Window):
                channel = self.channels[window.engine, window.channel]
                channel.qualities[window.quality] += 1
                channel.cuts[window.cut] += 1
                channel.levels += [] if window.rms is None else [window.rms]
                channel.speeds += [] if window.rpm is None else [window.rpm]
        self._problems |= {(one.engine, one.channel, one.cause): one.message for one in out.problems}
        for row in out.rows:
            if isinstance(row, RejectRow):
                self.rejects[row.topic, row.reason] += row.count
            elif isinstance(row, GapRow):
                self.channels[row.engine, row.channel].gaps += 1


def _matches(patterns: list[re.Pattern[str]], topic: str) -> bool:
    return any(pattern.fullmatch(topic) for pattern in patterns)


def _contents(crank: Crank) -> list[str]:
    held = {"rpm": crank.rpm, "load": crank.load, "teeth": crank.teeth_s, "cam": crank.cam_s}
    return [name for name, value in held.items() if value is not None]


def _shape(topic: str, payload: bytes) -> str:
    """What a mapping for it could name. Values stay out: another program's messages may hold secrets."""
    with suppress(InputError):
        if topic.startswith("spBv1.0/") and "/STATE/" not in topic:
            names = metric_names(payload)
            return (
                f"Sparkplug B, metrics {listing(names)}" if names else "Sparkplug B, with aliases for names"
            )
        document = parse(payload)
        return f"fields {listing(_paths(document, 4))}" if isinstance(document, dict) else "a bare value"
    return f"{len(payload):,} bytes, neither JSON nor MessagePack"


def _paths(node: dict, depth: int) -> Iterator[str]:
    for key, value in node.items():
        value = as_list(value)
        if isinstance(value, dict) and depth:
            yield from (f"{key}.{path}" for path in _paths(value, depth - 1))
        elif isinstance(value, list) and value and isinstance(value[0], dict) and depth:
            yield from (f"{key}.*.{path}" for path in _paths(value[0], depth - 1))
        else:
            yield str(key)
