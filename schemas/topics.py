"""MQTT topics, and how engine and channel names stand in them."""

import re
from functools import lru_cache

from ..common.errors import InputError
from .signals import Crank, Frame, Message

SUBSCRIPTIONS = ("crankwatch/+/accel/#", "crankwatch/+/crank")

# MQTT reserves / + and #. A percent sign is escaped only where it could be taken for an escape, so that
# every topic level stands for exactly one name.
_RESERVED = re.compile(r"[/+#]|%(?=(?:25)*(?:2F|2B|23))")
_ESCAPED = re.compile(r"%(2F|2B|23|25(?=(?:25)*(?:2F|2B|23)))")


def escape(name: str) -> str:
    return _RESERVED.sub(lambda match: f"%{ord(match[0]):02X}", name)


def unescape(level: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), level)


@lru_cache(maxsize=2**16)
def engine_topic(engine: str, leaf: str) -> str:
    return f"crankwatch/{escape(engine)}/{leaf}"


def channel_topic(engine: str, channel: str) -> str:
    return engine_topic(engine, f"accel/{escape(channel)}")


def topic_of(message: Message) -> str:
    if isinstance(message, Frame):
        return channel_topic(message.engine, message.channel)
    return engine_topic(message.engine, "crank" if isinstance(message, Crank) else "context")


def parse_topic(topic: str) -> tuple[str, str | None]:
    """The engine, and the channel unless this is the crank's topic."""
    match topic.split("/", 3):
        case ["crankwatch", engine, "crank"]:
            return unescape(engine) if "%" in engine else engine, None
        case ["crankwatch", engine, "accel", channel]:
            return (unescape(engine), unescape(channel)) if "%" in topic else (engine, channel)
    raise InputError("the topic is neither crankwatch/ENGINE/accel/CHANNEL nor crankwatch/ENGINE/crank")
