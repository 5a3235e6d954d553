"""What RabbitMQ does differently.

It treats a dot in a topic as a slash, and it sends a retained message only to a filter with no wildcard.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

from ...schemas.broker import Broker
from .client import BrokerError, Refused
from .connection import connect, subscribe
from .delivery import Delivery

_EVERY_ENGINE = "crankwatch/+/"
_OURS = re.compile(r"crankwatch/(.+?)/(accel/.*|[^/]*)", re.DOTALL)


def widened(filters: Sequence[str]) -> list[str]:
    """A `+` does not match a name with a dot."""
    return list(dict.fromkeys("crankwatch/#" if one.startswith(_EVERY_ENGINE) else one for one in filters))


def without_dots(topic: str) -> str:
    """For comparing a topic that was sent with one that came back, on any broker."""
    return topic.replace(".", "/")


def with_dots(topic: str, filters: Sequence[str]) -> str:
    """Put the dots back: in the engine's name, or where a mapping's filter has one before any wildcard."""
    if ours := _OURS.fullmatch(topic):
        return f"crankwatch/{ours[1].replace('/', '.')}/{ours[2]}"
    for start in (re.split("[+#]", one)[0] for one in filters if "." in one):
        if topic.startswith(start.replace(".", "/")):
            return start + topic[len(start) :]
    return topic


class FetchedSiblings(dict[str, bytes]):
    """Asks the broker by name for the retained payload of a topic, the first time that it is looked up."""

    def __init__(self, known: dict[str, bytes], broker: Broker) -> None:
        super().__init__(known)
        self._broker, self._asked = broker, set[str]()

    def get(self, topic: str) -> bytes | None:  # pyright: ignore[reportIncompatibleMethodOverride]
        if topic not in self and topic not in self._asked and not set(topic) & set("+#"):
            heard: list[Delivery] = []
            with suppress(BrokerError, Refused), connect(self._broker, heard.append) as client:
                subscribe(client, [topic], qos=0)
                client.unsubscribe([topic])  # its answer comes after any retained message
                client.loop_until(lambda: client.subscribed)
                self._asked.add(topic)
            if heard and heard[-1].payload:
                self[topic] = heard[-1].payload
        return super().get(topic)
