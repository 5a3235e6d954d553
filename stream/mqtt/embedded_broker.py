"""An MQTT broker inside this process, for trying things out. It keeps nothing on disk."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker

log = logging.getLogger(__name__)

_UNSUPPORTED_VERSION = b"\x20\x02\x00\x01"  # a CONNACK of MQTT 3.1.1


class _Broker(Broker):
    """amqtt leaves a client that asks for MQTT 5 with no answer. This refuses it at once."""

    async def stream_connected(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, listener_name: str
    ) -> None:
        connect = await reader.read(2**16)
        if b"MQTT\x05" in connect[:12]:
            writer.write(_UNSUPPORTED_VERSION)
            writer.close()
        elif not reader.at_eof():
            reader.feed_data(connect)
            await super().stream_connected(reader, writer, listener_name)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Run a broker on a free loopback port, and give its URL."""
    for chatty in ("amqtt", "transitions"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    address = f"127.0.0.1:{free_port()}"
    settings = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    listening, done = threading.Event(), threading.Event()

    async def serve() -> None:
        # amqtt raises an error for each client that goes away suddenly.
        asyncio.get_running_loop().set_exception_handler(lambda _loop, context: log.debug(context))
        try:
            broker = _Broker(settings)
            await broker.start()
        finally:
            listening.set()
        while not done.is_set():
            await asyncio.sleep(0.1)
        await broker.shutdown()

    thread = threading.Thread(target=asyncio.run, args=(serve(),), name="crankwatch-broker", daemon=True)
    thread.start()
    listening.wait()
    try:
        yield f"mqtt://{address}"
    finally:
        done.set()
        thread.join(5)
