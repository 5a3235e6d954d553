"""The models that head office offers to its sites."""

import logging
from pathlib import Path

from ...common.errors import InputError
from ...schemas.config.fleet_file import Fleet
from ...schemas.model import load_model
from ...schemas.parcels import PARCEL_BYTES, Offer, Piece, offer_checksum
from ...storage.file_change import FileChange
from ...storage.received_models import digest_of

log = logging.getLogger(__name__)


class OfferedModels:
    def __init__(self, fleet: Fleet, default: Path | None) -> None:
        paths = {name: Path(kind.model) for name, kind in fleet.types.items() if kind.model}
        self._files = {
            name: FileChange(path) for name, path in (paths | ({"": default} if default else {})).items()
        }
        self._contents: dict[str, bytes] = {}  # by digest
        self.offer: Offer = {}
        for name in self._files:
            self._load(name)

    @property
    def checksum(self) -> int:
        return offer_checksum(self.offer)

    def refresh(self) -> bool:
        """Whether the offer has changed."""
        before = dict(self.offer)
        for name, file in self._files.items():
            if file.changed():
                try:
                    self._load(name)
                except (InputError, OSError) as error:
                    log.error("%s; the sites keep the model that they have", error)
        return self.offer != before

    def piece(self, wanted: Piece) -> Piece | None:
        if (content := self._contents.get(wanted.model)) is None:
            return None
        return Piece(
            wanted.model, wanted.offset, len(content), content[wanted.offset : wanted.offset + PARCEL_BYTES]
        )

    def _load(self, name: str) -> None:
        path = self._files[name].path
        content, model = path.read_bytes(), load_model(path)
        log.info("offering model %s from %s", model.id, path)
        self.offer[name] = digest = digest_of(content)
        kept = self._contents | {digest: content}
        self._contents = {digest: kept[digest] for digest in self.offer.values()}
