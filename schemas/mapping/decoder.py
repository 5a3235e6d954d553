"""Decodes our own messages, and those that the fleet file maps."""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from ...common.errors import InputError
from ..config.fleet_file import Fleet
from ..config.mapping import Mapping, topic_filter, topic_pattern, whole_samples
from ..messages import decode
from ..signals import Message
from ..topics import SUBSCRIPTIONS, Source, parse_topic
from . import sparkplug
from .conversion import to_messages
from .decoded import Decoded
from .fields import Fields, payload_fields, source_of_refused
from .memory import Memory

_MAX_SIBLING_BYTES = 4096


class _Route(NamedTuple):
    """What the fleet file says of one topic."""

    is_sibling: bool
    mappings: list[tuple[Mapping, Fields]]  # each with the fields that need no payload
    whole_samples: set[str]


class Decoder:
    """Give it each payload once and in order, as it remembers siblings, aliases and fragments.

    They are kept in `memory`. Save that and hand it back after a restart: a broker sends its backlog before
    its retained messages, and it retains no birth message.
    """

    def __init__(self, fleet: Fleet, memory: dict[str, bytes] | None = None) -> None:
        self._memory = Memory({} if memory is None else memory)
        self._mappings = [(topic_pattern(topic), one) for one in fleet.mappings for topic in _topics(one)]
        siblings = [sibling.topic for mapping in fleet.mappings for sibling in mapping.siblings.values()]
        self._sibling_patterns = [topic_pattern(topic) for topic in siblings]
        self._route = lru_cache(2**16)(self._find_route)
        self._watched = {name: listed for name in fleet.engines if (listed := fleet.channels_of(name))}
        # Siblings come first, so that their retained values arrive before the samples that need them.
        mapped = [*siblings, *(topic for mapping in fleet.mappings for topic in _topics(mapping))]
        self.topics = list(dict.fromkeys([*map(topic_filter, mapped), *SUBSCRIPTIONS]))

    def decode(self, topic: str, payload: bytes, arrival_us: int = 0) -> Decoded:
        """Never raises, whatever the payload. `arrival_us` dates a mapped message that has no time."""
        if not self._mappings or topic.startswith("crankwatch/"):
            decoded = _decode_ours(topic, payload)
        else:
            uses = self._memory.uses
            decoded = self._decode_mapped(topic, payload, arrival_us)
            is_dated = bool(decoded.messages) and all(one.t_us != arrival_us for one in decoded.messages)
            decoded.repeatable = is_dated and self._memory.uses == uses
        if self._watched:
            decoded.messages = [one for one in decoded.messages if self._is_watched(one)]
            decoded.refusals = [one for one in decoded.refusals if self._is_watched(one.source)]
        return decoded

    def is_mapped(self, topic: str) -> bool:
        route = self._route(topic)
        return route.is_sibling or bool(route.mappings)

    def _find_route(self, topic: str) -> _Route:
        is_sibling = any(pattern.fullmatch(topic) for pattern in self._sibling_patterns)
        mappings = [
            (mapping, {**match.groupdict(), **mapping.values})
            for pattern, mapping in self._mappings
            # A sibling may be a message too, but not by way of a wildcard that happens to cover it.
            if (match := pattern.fullmatch(topic)) and (not is_sibling or pattern in self._sibling_patterns)
        ]
        return _Route(is_sibling, mappings, whole_samples([mapping for mapping, _ in mappings]))

    def _is_watched(self, item: Message | Source | None) -> bool:
        listed, channel = item and self._watched.get(item.engine), getattr(item, "channel", None)
        return not listed or channel is None or channel in listed

    def _decode_mapped(self, topic: str, payload: bytes, arrival_us: int) -> Decoded:
        decoded, route, updates = Decoded(), self._route(topic), None
        if route.is_sibling:
            try:
                self._remember_sibling(topic, payload)
            except InputError as error:
                decoded.refuse(error)
                return decoded
        for mapping, known in route.mappings:
            try:
                if mapping.format == "sparkplug":
                    updates = updates or sparkplug.read_updates(
                        topic, payload, self._memory, route.whole_samples
                    )
                    found = sparkplug.fields_of(mapping, updates)
                else:
                    found = [payload_fields(mapping, payload, whole=bool(route.whole_samples))]
                for fields in found:
                    for message in to_messages(mapping, known | fields, arrival_us, self._memory):
                        decoded.accept(message)
            except InputError as error:
                decoded.refuse(error, source_of_refused(mapping, known, payload))
                decoded.missed_birth |= mapping.rebirth and isinstance(error, sparkplug.MissedBirth)
        return decoded

    def _remember_sibling(self, topic: str, payload: bytes) -> None:
        if len(payload) > _MAX_SIBLING_BYTES:
            raise InputError(f"a sibling topic's payload is over the limit of {_MAX_SIBLING_BYTES} bytes")
        if payload:
            self._memory.put(topic, payload)
        else:  # that is how a retained value is withdrawn
            self._memory.entries.pop(topic, None)


def _topics(mapping: Mapping) -> list[str]:
    return [sparkplug.with_type(mapping.topic, "BIRTH"), mapping.topic] if mapping.format else [mapping.topic]


def _decode_ours(topic: str, payload: bytes) -> Decoded:
    decoded = Decoded()
    try:
        decoded.accept(decode(topic, payload))
    except InputError as error:
        source = None
        with suppress(InputError):
            source = parse_topic(topic)
        decoded.refuse(error, source)
    return decoded
