"""The models that a site has from head office."""

import hashlib
import os
from pathlib import Path

import msgspec

from ..common.errors import InputError
from ..common.files import atomic_write, sync_folder
from ..schemas.model import load_model
from ..schemas.parcels import Offer, Piece
from .locks import PRIVATE


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


class ReceivedModels:
    """A file is added to piece by piece, so a transfer goes on after any interruption."""

    def __init__(self, results: Path) -> None:
        self._folder = results / PRIVATE / "received-models"
        self.index = self._folder / "in-use.json"

    def path_of(self, digest: str) -> Path:
        return self._folder / f"{digest}.model"

    def in_use(self) -> Offer:
        return msgspec.json.decode(self.index.read_bytes(), type=Offer) if self.index.exists() else {}

    def next_piece(self, offer: Offer) -> Piece | None:
        """None once all are here."""
        for digest in offer.values():
            if not self.path_of(digest).exists():
                return Piece(digest, self._bytes_of(digest))
        return None

    def add(self, piece: Piece) -> None:
        if piece.offset != self._bytes_of(piece.model):
            return
        self._folder.mkdir(exist_ok=True)
        with (part := self.path_of(piece.model).with_suffix(".part")).open("ab") as file:
            file.write(piece.data)
            file.flush()
            os.fsync(file.fileno())
        if piece.offset + len(piece.data) < piece.size:
            return
        if digest_of(part.read_bytes()) == piece.model:
            part.rename(self.path_of(piece.model))
        else:  # a power cut has damaged it
            part.unlink()

    def use(self, offer: Offer) -> None:
        """Have the workers use these, which are all here, and delete any others."""
        if offer == self.in_use():
            return
        for digest in offer.values():
            try:
                load_model(self.path_of(digest))
            except InputError as error:
                raise InputError(f"a model from head office can't be used: {error}") from None
        with atomic_write(self.index) as file:
            file.write(msgspec.json.encode(offer))
        sync_folder(self._folder)
        for path in {*self._folder.iterdir()} - {self.index, *map(self.path_of, offer.values())}:
            path.unlink()

    def _bytes_of(self, digest: str) -> int:
        part = self.path_of(digest).with_suffix(".part")
        return part.stat().st_size if part.exists() else 0
