"""How a worker tells publishers what it has committed."""

import msgspec
from zlib_ng import zlib_ng

HELLO, COMMITTED = "hello", "committed"  # the last level of an engine's topic
RESUME = b"resume"  # a hello that asks for the last receipts, which a publisher may have missed
MARK = "mark"  # and of the topic on which a worker finds the end of its own queue


class Rejected(msgspec.Struct):
    count: int
    reason: str  # of the first


class Receipt(msgspec.Struct, omit_defaults=True):
    """The checksums of payloads that are now durable, by topic. An empty one answers a hello.

    A long receipt comes in parts, and only the last part has `topics`.
    """

    topics: dict[str, int] = {}  # the payload that arrived last
    rejected: dict[str, Rejected] = {}  # since the last receipt
    received: dict[str, list[int]] = {}  # all that arrived since the last receipt
    held: bool = False  # messages have arrived, and their receipt is still to come


checksum = zlib_ng.crc32  # the same as zlib's, and seven times as fast
