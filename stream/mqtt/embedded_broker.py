"""An MQTT broker inside this process, for trying things out. It keeps nothing on disk."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker

log = logging.getLogger(__name__)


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
        # amqtt trips over each client that it turns away for asking for MQTT 5.
        asyncio.get_running_loop().set_exception_handler(lambda _loop, context: log.debug(context))
        try:
            broker = Broker(settings)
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
