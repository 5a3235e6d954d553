"""Decodes our own messages, and those that the fleet file maps."""

from contextlib import suppress

import msgspec

from ...common.errors import InputError
from ..config.fleet_file import Fleet
from ..config.mapping import Mapping, topic_filter, topic_pattern
from ..messages import decode
from ..names import is_name
from ..readings import without_bad_readings
from ..signals import Message
from ..topics import SUBSCRIPTIONS, Source, parse_topic, source_of
from . import sparkplug
from .conversion import to_messages
from .fields import Fields, naming_fields, payload_fields, sibling_fields
from .memory import Memory

_MAX_SIBLING_BYTES = 4096


class Refusal(msgspec.Struct):
    reason: str
    source: Source | None = None  # where it is known
    partial: bool = False  # only a reading was left out


class Decoded(msgspec.Struct):
    """What one payload gave."""

    messages: list[Message] = []
    refusals: list[Refusal] = []
    missed_birth: bool = False  # its Sparkplug node should be asked for its birth messages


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
        self._watched = {name: listed for name in fleet.engines if (listed := fleet.channels_of(name))}
        # Siblings come first, so that their retained values arrive before the samples that need them.
        mapped = [*siblings, *(topic for mapping in fleet.mappings for topic in _topics(mapping))]
        self.topics = list(dict.fromkeys([*map(topic_filter, mapped), *SUBSCRIPTIONS]))

    def decode(self, topic: str, payload: bytes, arrival_us: int = 0) -> Decoded:
        """Never raises, whatever the payload. `arrival_us` dates a mapped message that has no time."""
        if not self._mappings or topic.startswith("crankwatch/"):
            decoded = _decode_ours(topic, payload)
        else:
            decoded = self._decode_mapped(topic, payload, arrival_us)
        if self._watched:
            decoded.messages = [one for one in decoded.messages if self._is_watched(one)]
            decoded.refusals = [one for one in decoded.refusals if self._is_watched(one.source)]
        return decoded

    def is_mapped(self, topic: str) -> bool:
        patterns = [*self._sibling_patterns, *(pattern for pattern, _ in self._mappings)]
        return any(pattern.fullmatch(topic) for pattern in patterns)

    def _is_watched(self, item: Message | Source | None) -> bool:
        listed, channel = item and self._watched.get(item.engine), getattr(item, "channel", None)
        return not listed or channel is None or channel in listed

    def _decode_mapped(self, topic: str, payload: bytes, arrival_us: int) -> Decoded:
        mappings = self._mappings
        if any(pattern.fullmatch(topic) for pattern in self._sibling_patterns):
            try:
                self._remember_sibling(topic, payload)
            except InputError as error:
                return Decoded([], [Refusal(str(error))])
            # It may be a message too, but not by way of a wildcard that happens to cover it.
            mappings = [(pattern, one) for pattern, one in mappings if pattern in self._sibling_patterns]
        decoded, updates = Decoded(), None
        for pattern, mapping in mappings:
            if not (match := pattern.fullmatch(topic)):
                continue
            known: Fields = {**match.groupdict(), **mapping.values}
            try:
                if mapping.format == "sparkplug":
                    updates = updates or sparkplug.read_updates(topic, payload, self._memory)
                    found = [sparkplug.update_fields(mapping, update) for update in updates]
                else:
                    found = [payload_fields(mapping, payload)]
                for fields in (fields for fields in found if fields is not None):
                    part = _checked(self._convert(mapping, known | fields, arrival_us))
                    decoded.messages += part.messages
                    decoded.refusals += part.refusals
            except InputError as error:
                source = _mapped_source(mapping, known | naming_fields(mapping, payload))
                decoded.refusals.append(Refusal(str(error), source))
                decoded.missed_birth |= mapping.rebirth and isinstance(error, sparkplug.MissedBirth)
        return decoded

    def _convert(self, mapping: Mapping, fields: Fields, arrival_us: int) -> list[Message]:
        fields = fields | sibling_fields(mapping, fields, self._memory)
        if messages := to_messages(mapping, fields, arrival_us, self._memory):
            return messages
        raise InputError("the payload has none of the readings that the mapping takes")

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
    try:
        return _checked([decode(topic, payload)])
    except InputError as error:
        source = None
        with suppress(InputError):
            source = _if_named(parse_topic(topic))
        return Decoded([], [Refusal(str(error), source)])


def _checked(messages: list[Message]) -> Decoded:
    decoded = Decoded()
    for message in messages:
        rest, reasons = without_bad_readings(message)
        if rest is not None:
            decoded.messages.append(rest)
        for reason in reasons:
            decoded.refusals.append(Refusal(reason, source_of(message), partial=rest is not None))
    return decoded


def _mapped_source(mapping: Mapping, known: Fields) -> Source | None:
    engine, channel, given = (
        known.get("engine"),
        known.get("channel"),
        {*mapping.own_fields, *mapping.siblings},
    )
    if not isinstance(engine, str | int):
        return None
    if "samples" in given:
        names = [str(channel)] if isinstance(channel, str | int) else []
        is_known = bool(names) or "channel" not in given
        return _if_named(
            Source(str(engine), "accel", ".".join([*names, *mapping.axes[:1]]) if is_known else None)
        )
    is_controller = given & {"kw", "coolant_c", "exhaust_c", "values"} or not given & {"rpm", "teeth"}
    return _if_named(Source(str(engine), "context" if is_controller and "teeth" not in given else "crank"))


def _if_named(source: Source) -> Source | None:
    return source if is_name(source.engine) and (source.channel is None or is_name(source.channel)) else None
