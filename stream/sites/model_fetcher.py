"""Fetches the models that head office offers, a piece at a time, so that nothing waits long behind one."""

import logging
from pathlib import Path

from ...common.errors import InputError
from ...schemas.config.fleet_file import Fleet
from ...schemas.parcels import Offer, Piece, Reply, offer_checksum
from ...storage.received_models import ReceivedModels

log = logging.getLogger(__name__)


class ModelFetcher:
    def __init__(self, fleet: Fleet, results: Path) -> None:
        self._types, self._models = {"", *fleet.types}, ReceivedModels(results)
        self._wanted: Offer | None = None  # those of the offer that are for this site, until they are in use
        self.offer_checksum = 0

    def take(self, reply: Reply) -> bool:
        """Whether there is now another piece to ask for."""
        before = self.next_piece()
        if reply.offer is not None:
            self.offer_checksum = offer_checksum(reply.offer)
            self._wanted = {name: digest for name, digest in reply.offer.items() if name in self._types}
        if self._wanted is None:
            return False
        if reply.piece and reply.piece.model in self._wanted.values():
            self._models.add(reply.piece)
        if not self.next_piece():
            wanted, self._wanted = self._wanted, None
            try:
                self._models.use(wanted)
            except InputError as error:
                log.error("%s", error)
        return self.next_piece() not in (None, before)

    def next_piece(self) -> Piece | None:
        return self._models.next_piece(self._wanted or {})
