"""How a worker tells publishers what it has committed."""

import zlib

import msgspec

HELLO, COMMITTED = "hello", "committed"  # the last level of an engine's topic
RESUME = b"resume"  # a hello that asks for the last receipt, which a publisher may have missed
MARK = "mark"  # and of the topic on which a worker finds the end of its own queue


class Rejected(msgspec.Struct):
    count: int
    reason: str  # of the first


class Receipt(msgspec.Struct, omit_defaults=True):
    """For each topic, the CRC-32 of the payload that arrived last and is now durable, with all before it.

    One with no topics says only that a worker is subscribed.
    """

    topics: dict[str, int] = {}
    rejected: dict[str, Rejected] = {}  # by topic, since the last receipt


def checksum(payload: bytes) -> int:
    return zlib.crc32(payload)
