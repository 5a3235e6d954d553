"""One message as the broker delivered it."""

import msgspec

from ...schemas.receipts import checksum


class Delivery(msgspec.Struct, array_like=True, gc=False):
    topic: str
    payload: bytes
    arrival_us: int
    packet_id: int  # 0 at QoS 0
    retained: bool = False  # the broker had stored it, and sent it because we subscribed
    checksum: int = 0

    def __post_init__(self) -> None:
        self.checksum = checksum(self.payload)  # now, while the payload is in the processor's cache
