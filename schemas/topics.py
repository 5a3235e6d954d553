"""MQTT topics, and how engine and channel names stand in them."""

import re
from functools import lru_cache
from typing import Literal

import msgspec

from ..common.errors import InputError
from .signals import Crank, Frame, Message

LEAVES = ("accel/#", "crank", "context")  # of the topics that carry an engine's messages
SUBSCRIPTIONS = tuple(f"crankwatch/+/{leaf}" for leaf in LEAVES)

# MQTT reserves / + and #. A percent sign is escaped only where it could be taken for an escape, so that
# every topic level stands for exactly one name.
_RESERVED = re.compile(r"[/+#]|%(?=(?:25)*(?:2F|2B|23))")
_ESCAPED = re.compile(r"%(2F|2B|23|25(?=(?:25)*(?:2F|2B|23)))")


class Source(msgspec.Struct, frozen=True, gc=False):
    """The sensor or controller that a message comes from."""

    engine: str
    kind: Literal["accel", "crank", "context"]
    channel: str | None = None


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


def source_of(message: Message) -> Source:
    if isinstance(message, Frame):
        return Source(message.engine, "accel", message.channel)
    return Source(message.engine, "crank" if isinstance(message, Crank) else "context")


@lru_cache(maxsize=2**16)
def parse_topic(topic: str) -> Source:
    match topic.split("/", 3):
        case ["crankwatch", engine, "accel", channel]:
            names = (unescape(engine), unescape(channel)) if "%" in topic else (engine, channel)
            return Source(names[0], "accel", names[1])
        case ["crankwatch", engine, "crank" | "context" as kind]:
            return Source(unescape(engine) if "%" in engine else engine, kind)
    raise InputError("the topic is not crankwatch/ENGINE/ and then accel/CHANNEL, crank or context")
