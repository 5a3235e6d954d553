"""One connection to the broker, whichever version of MQTT it speaks. It has no thread: call its `loop`."""

import select
import socket
import ssl
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from ...common.errors import InputError
from ...schemas.broker import Broker
from ...schemas.names import has_forbidden_character
from .address import address_of
from .delivery import Delivery

ANSWER_S = 10
KEEP_ALIVE_S = 60
SESSION_EXPIRY_S = 7 * 86_400
MAX_IN_FLIGHT = 65_534  # the codec leaves 65,535 out as the default, and mosquitto then allows only 20
_FILTERS_A_PACKET = 8  # AWS IoT takes no more
_MAX_TOPIC_BYTES = 65_534
_PUBLISH_HEADER_BYTES = 10

OnDelivery = Callable[[Delivery], None]
OnAnswer = Callable[[str | None], None]  # gets the reason for a refusal, or None


class BrokerError(InputError):
    """The broker can't be reached, or has closed the connection."""


class Distrusted(BrokerError):
    """The broker does not know us, or we do not know it."""


class Refused(InputError):
    """The broker does not allow what we need, so trying again won't help."""


class Asks(NamedTuple):
    """What we ask for when we connect. MQTT 3.1.1 has no way to."""

    session_expiry_s: int = SESSION_EXPIRY_S
    max_packet_bytes: int | None = None


USUAL_ASKS = Asks()


class _Request(NamedTuple):
    filters: tuple[str, ...]
    qos: int | None  # None to unsubscribe


class Terms(NamedTuple):
    """What the broker announced when we connected."""

    session_present: bool
    max_in_flight: int = 20  # of our own messages at QoS 1
    max_packet_bytes: int = 2**28
    session_expiry_s: int = SESSION_EXPIRY_S


class Client(ABC):
    """Messages at QoS 1 must be acknowledged by hand. A lost connection raises BrokerError from `loop`."""

    mqtt5: bool

    def __init__(self, broker: Broker, on_delivery: OnDelivery, keep_alive_s: int = KEEP_ALIVE_S) -> None:
        self.broker, self.address, self.on_delivery = broker, address_of(broker), on_delivery
        self._keep_alive_s = keep_alive_s
        self.terms = Terms(False)
        self.accepted = False
        self.refusal: str | None = None  # of the connection
        self.awaits_ping = False  # nothing has answered the last one
        self.has_dropped_packets = False  # the broker has, so it may hold messages that it takes for sent
        self._unsent: deque[tuple[str, bytes, OnAnswer]] = deque()
        self._published: dict[int, OnAnswer] = {}
        self._asked: dict[int, _Request] = {}  # changes of subscriptions that have no answer yet

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()

    @property
    def subscribed(self) -> bool:
        return not self._asked

    def subscribe(self, filters: Sequence[str], qos: int = 1) -> None:
        """This does not wait, as the answer may come behind a long backlog. A refusal raises from `loop`."""
        self._ask_in_parts(filters, qos)

    def unsubscribe(self, filters: Sequence[str]) -> None:
        self._ask_in_parts(filters, None)

    def ask_again(self) -> None:
        """Repeat the changes of subscriptions that have no answer. An answer to either request will do."""
        for request in dict.fromkeys(self._asked.values()):
            self._ask(request)

    def why_unsendable(self, topic: str, payload: bytes) -> str | None:
        """A broker hangs up on such a message, each time that it is sent."""
        if not topic or has_forbidden_character(topic) or "+" in topic or "#" in topic:
            return "MQTT does not allow that topic"
        size = len(topic.encode())
        if (
            size > _MAX_TOPIC_BYTES
            or size + len(payload) + _PUBLISH_HEADER_BYTES > self.terms.max_packet_bytes
        ):
            return f"it is over the broker's Maximum Packet Size of {self.terms.max_packet_bytes:,} bytes"
        return None

    def publish(self, topic: str, payload: bytes = b"", on_answer: OnAnswer | None = None) -> None:
        """At QoS 1 with `on_answer`, and else at QoS 0. An unsendable message counts as refused."""
        if refusal := self.why_unsendable(topic, payload):
            if on_answer:
                on_answer(refusal)
        elif on_answer:
            self._unsent.append((topic, payload, on_answer))
            self._publish_unsent()
        else:
            self._publish(topic, payload, 0)

    def loop(self, timeout_s: float) -> None:
        self.write()
        self.wait(timeout_s)
        self.read()

    def loop_until(self, condition: Callable[[], object], timeout_s: float = ANSWER_S) -> bool:
        deadline = time.monotonic() + timeout_s
        while not condition() and time.monotonic() < deadline:
            self.loop(0.1)
        return bool(condition())

    def wait(self, timeout_s: float) -> None:
        """Until there is something to read, or room for what we have to write."""
        connection, writing = self._connection()
        if not (isinstance(connection, ssl.SSLSocket) and connection.pending()):
            select.select([connection], [connection] * writing, [], timeout_s)

    def _lost(self, reason: object = None) -> BrokerError:
        return BrokerError(f"lost the broker at {self.address}" + (f" ({reason})" if reason else ""))

    def _ask_in_parts(self, filters: Sequence[str], qos: int | None) -> None:
        for at in range(0, len(filters), _FILTERS_A_PACKET):
            self._ask(_Request(tuple(filters[at : at + _FILTERS_A_PACKET]), qos))

    def _ask(self, request: _Request) -> None:
        filters, qos = request
        self._asked[self._unsubscribe(filters) if qos is None else self._subscribe(filters, qos)] = request

    def _publish_unsent(self) -> None:
        while self._unsent and len(self._published) < self.terms.max_in_flight:
            topic, payload, on_answer = self._unsent.popleft()
            self._published[self._publish(topic, payload, 1)] = on_answer

    def _on_published(self, packet_id: int, refusal: str | None) -> None:
        if on_answer := self._published.pop(packet_id, None):
            on_answer(refusal)

    def _on_subscribed(self, packet_id: int, refusals: Sequence[str | None] = ()) -> None:
        if not (request := self._asked.get(packet_id)):
            return
        alike = [one for one, other in self._asked.items() if other == request]
        self.has_dropped_packets |= packet_id != alike[0]
        for one in alike:
            del self._asked[one]
        for topic, refusal in zip(request.filters, refusals, strict=False):
            if refusal:
                raise Refused(
                    f"the broker refused our subscription to {topic} ({refusal}): check its ACL, and how "
                    "many subscriptions it allows a session. Only a single worker needs none for each engine"
                )

    @abstractmethod
    def open(self, client_id: str, *, lasting: bool, asks: Asks = USUAL_ASKS) -> None:
        """Ask to connect. The answer sets `accepted` and `terms`, or `refusal`."""

    @abstractmethod
    def read(self) -> bool:
        """Handle some of what has arrived, without waiting, and say whether there was anything."""

    @abstractmethod
    def write(self) -> None:
        """Send what the socket takes now, and keep the connection alive."""

    @abstractmethod
    def ping(self) -> None:
        """Ask for an answer, which comes behind all that the broker has already sent us."""

    @abstractmethod
    def acknowledge(self, packet_ids: Sequence[int]) -> None: ...

    @abstractmethod
    def disconnect(self) -> None: ...

    @abstractmethod
    def _connection(self) -> tuple[socket.socket, bool]:
        """The socket, and whether anything waits to be written to it."""

    @abstractmethod
    def _publish(self, topic: str, payload: bytes, qos: int) -> int: ...

    @abstractmethod
    def _subscribe(self, filters: Sequence[str], qos: int) -> int: ...

    @abstractmethod
    def _unsubscribe(self, filters: Sequence[str]) -> int: ...
