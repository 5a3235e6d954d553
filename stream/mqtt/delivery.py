"""One message as the broker delivered it."""

import msgspec


class Delivery(msgspec.Struct, array_like=True, gc=False):
    topic: str
    payload: bytes
    arrival_us: int
    packet_id: int  # 0 at QoS 0
    retained: bool = False  # the broker had stored it, and sent it because we subscribed
    checksum: int = 0  # of the payload. The worker fills it in.
