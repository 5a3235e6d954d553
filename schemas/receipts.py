"""How a worker tells publishers what it has committed."""

import zlib

import msgspec

HELLO, COMMITTED = "hello", "committed"  # the last level of an engine's topic


class Receipt(msgspec.Struct):
    """For each topic, the CRC-32 of the payload that arrived last and is now durable, with all before it.

    One with no topics answers a hello, and says only that a worker is subscribed.
    """

    topics: dict[str, int] = {}


def checksum(payload: bytes) -> int:
    return zlib.crc32(payload)
