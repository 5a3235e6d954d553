"""Decodes our own messages, and those that the fleet file maps."""

from typing import Any

from ...common.errors import InputError
from .. import limits
from ..config.fleet_file import Fleet
from ..config.mapping import Mapping, Sibling, topic_filter, topic_pattern
from ..messages import decode, parse
from ..signals import Frame, Message
from ..topics import SUBSCRIPTIONS
from .vendor import OPTIONAL, look_up, payload_values, to_messages

_MAX_SIBLING_BYTES = 4096
_MAX_SIBLINGS = 4 * limits.MAX_ENGINES


class Decoder:
    """`siblings` holds the latest payload of each sibling topic, and is kept up to date in place.

    Save it and hand it back after a restart: a broker sends its backlog before its retained messages.
    """

    def __init__(self, fleet: Fleet, siblings: dict[str, bytes] | None = None) -> None:
        self.siblings = {} if siblings is None else siblings
        self._mappings = [(topic_pattern(mapping.topic), mapping) for mapping in fleet.mappings]
        others = [sibling.topic for mapping in fleet.mappings for sibling in mapping.siblings.values()]
        self._sibling_patterns = [topic_pattern(topic) for topic in others]
        self._watched = {name: listed for name in fleet.engines if (listed := fleet.channels_of(name))}
        # Siblings come first, so that their retained values arrive before the samples that need them.
        mapped = map(topic_filter, [*others, *(mapping.topic for mapping in fleet.mappings)])
        self.topics = list(dict.fromkeys([*mapped, *SUBSCRIPTIONS]))

    def decode(self, topic: str, payload: bytes) -> list[Message]:
        """Raises InputError, and nothing else, whatever the payload."""
        if not self._mappings or topic.startswith("crankwatch/"):
            messages = [decode(topic, payload)]
        else:
            messages = self._mapped(topic, payload)
        return [message for message in messages if self._is_watched(message)] if self._watched else messages

    def is_mapped(self, topic: str) -> bool:
        patterns = [*self._sibling_patterns, *(pattern for pattern, _ in self._mappings)]
        return any(pattern.fullmatch(topic) for pattern in patterns)

    def _is_watched(self, message: Message) -> bool:
        listed = self._watched.get(message.engine)
        return not (listed and isinstance(message, Frame)) or message.channel in listed

    def _mapped(self, topic: str, payload: bytes) -> list[Message]:
        if any(pattern.fullmatch(topic) for pattern in self._sibling_patterns):
            self._remember(topic, payload)
            # It may be a message too, but not by way of a wildcard that happens to cover it.
            mappings = [(pattern, m) for pattern, m in self._mappings if pattern in self._sibling_patterns]
        else:
            mappings = self._mappings
        messages = []
        for pattern, mapping in mappings:
            if match := pattern.fullmatch(topic):
                messages += self._apply(mapping, match.groupdict(), payload)
        return messages

    def _remember(self, topic: str, payload: bytes) -> None:
        if len(payload) > _MAX_SIBLING_BYTES:
            raise InputError(f"a sibling topic's payload is over the limit of {_MAX_SIBLING_BYTES} bytes")
        if not payload:  # that is how a retained value is withdrawn
            self.siblings.pop(topic, None)
        elif topic in self.siblings or len(self.siblings) < _MAX_SIBLINGS:
            self.siblings[topic] = payload
        else:
            raise InputError(f"over the limit of {_MAX_SIBLINGS:,} sibling topics")

    def _apply(self, mapping: Mapping, names: dict[str, Any], payload: bytes) -> list[Message]:
        found = names | mapping.values | payload_values(mapping, payload)
        for field, sibling in mapping.siblings.items():
            topic = sibling.topic.format_map(found)
            if (value := self._latest(topic, sibling)) is not None:
                found[field] = value
            elif field not in OPTIONAL:
                raise InputError(f"no `{field}` has come on {topic[:300]} yet: publish it there, retained")
        return to_messages(mapping, found)

    def _latest(self, topic: str, sibling: Sibling) -> Any:
        payload = self.siblings.get(topic)
        if payload is None:
            return None
        if sibling.path:
            return look_up(parse(payload, Any), sibling.path)  # pyright: ignore[reportArgumentType]
        return payload.decode(errors="replace").strip().strip('"')
