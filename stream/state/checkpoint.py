"""A shard's state, as each commit saves it."""

import msgspec

from ...storage.checkpoints import Commit
from ..notify.outbox import Outbox
from .rows_ahead import Span


class Checkpoint(Commit):
    outbox: Outbox = msgspec.field(default_factory=Outbox)
    models: set[str] = set()  # described in the results
    topics: list[str] = []  # that its session subscribes to
    siblings: dict[str, bytes] = {}  # what the decoder remembers
    deliveries: bytes = b""  # see Redeliveries
    ahead: dict[str, list[Span]] = {}  # see RowsAhead
