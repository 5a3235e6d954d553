"""What both ends of a link do: commit the rows that arrive, and the parcels that are to go, exactly once."""

import hashlib
import logging
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import polars as pl

from ...common.batches import grouped
from ...common.errors import InputError
from ...common.files import atomic_write
from ...schemas.config.head_office import HEARTBEAT_S
from ...schemas.parcels import Kind, Parcel, Way, decode_parcel, encode_parcels, new_id
from ...schemas.receipts import Receipt, Rejected, checksum
from ...schemas.tables import Row
from ...storage import parquet
from ...storage.checkpoints import CHECKPOINT, CheckpointWriter, Commit
from ...storage.commits import Store
from ...storage.outgoing import LINK, Outgoing
from ...storage.tables import scan_files
from ..notify.outbox import Outbox
from .lanes import DOWN, UP, Lane, forwarded
from .sender import Sender
from .stored import rows_of

log = logging.getLogger(__name__)

_PARCELS = "parcels"
_REMEMBERED = 3  # parcels of a lane. One would do, if no broker ever changed their order.


class Peer(msgspec.Struct, array_like=True):
    epoch: int = 0  # see Reply
    ids: dict[str, list[int]] = {}  # of the last parcels of each lane
    checksums: dict[str, int] = {}  # of the very last
    # Head office alone keeps these:
    origin: int = 0
    has_left: bool = False
    heartbeat_s: float = HEARTBEAT_S
    heard_us: int | None = None
    is_cut_off: bool = False
    alerted_us: int | None = None
    signal_ends: dict[str, dict[str, int]] = {}  # when the site was last restored, by engine and channel


class LinkState(Commit):
    origin: int = msgspec.field(default_factory=new_id)
    peers: dict[str, Peer] = {}  # by site
    packed: list[str] = []  # the outgoing files whose rows its commit has put into parcels
    outbox: Outbox = msgspec.field(default_factory=Outbox)


class Exchange:
    """A site sends `up`, and head office `down`. After an OSError, make a new one."""

    def __init__(self, results: Path, way: Way) -> None:
        self._results = results
        self._way: Way = way
        self._lanes, incoming = (UP, DOWN) if way == "up" else (DOWN, UP)
        self._incoming = {lane.name: lane for lane in incoming}
        self.outgoing = Outgoing(results, [table for lane in self._lanes for table in lane.tables])
        self._store = _open_store(results)
        self.outgoing.remove(self.state.packed)
        self.rows: list[Row] = []  # for the next commit
        self.unanswered: set[str] = set()  # the sites that are owed a receipt after it
        self.with_new_rows: set[str] = set()  # those of them that sent any
        self.posted_to: set[str] = set()
        self._parcels: list[tuple[Sender, Lane, Path]] = []
        self._packed: list[str] = []
        self._senders: dict[str, Sender] = {}
        self._rejected: dict[str, dict[str, Rejected]] = {}
        self.commit()  # no peer hears of an origin that is not saved

    @property
    def state(self) -> LinkState:
        return self._store.checkpoint

    def peer(self, site: str) -> Peer:
        return self.state.peers.setdefault(site, Peer())

    def sender(self, site: str) -> Sender:
        if site not in self._senders:
            name = hashlib.sha256(site.encode()).hexdigest()[:16] if self._way == "down" else "up"
            self._senders[site] = Sender(self._results / LINK / _PARCELS / name, site, self._way, self._lanes)
        return self._senders[site]

    def receipt(self, site: str) -> Receipt:
        """Take it only while the site is not among the `unanswered`."""
        return Receipt(self.peer(site).checksums, self._rejected.pop(site, {}))

    def incoming_lane(self, leaf: str) -> Lane:
        if leaf not in self._incoming:
            raise InputError(f"there is no lane {leaf[:40]!r}")
        return self._incoming[leaf]

    def open(self, site: str, leaf: str, payload: bytes) -> Parcel | None:
        """None if it came before."""
        lane, parcel = self.incoming_lane(leaf), decode_parcel(payload)
        for table in {row.table for row in parcel.rows} - {*lane.tables}:
            raise InputError(f"the table `{table}` does not belong in a parcel of {lane.name}")
        self.unanswered.add(site)
        if parcel.id not in self.peer(site).ids.get(leaf, ()):
            return parcel
        self.peer(site).checksums[leaf] = checksum(payload)
        return None

    def accept(self, site: str, leaf: str, payload: bytes, parcel: Parcel) -> None:
        peer = self.peer(site)
        peer.ids[leaf] = [*peer.ids.get(leaf, ()), parcel.id][-_REMEMBERED:]
        peer.checksums[leaf] = checksum(payload)
        self.rows += parcel.rows
        self.with_new_rows.add(site)
        self.unanswered.add(site)

    def reject(self, site: str, leaf: str, reason: str) -> None:
        if leaf in self._incoming:
            self._rejected.setdefault(site, {})[leaf] = Rejected(1, reason)
            self.unanswered.add(site)

    def take(self, files: Iterable[Path]) -> list[Row]:
        """The rows to forward of these outgoing files, which the next commit removes."""
        rows = []
        for table, alike in grouped(files, lambda file: file.parent.name).items():
            rows += _forwarded_rows(table, alike)
            self._packed += map(self.outgoing.name_of, alike)
        return rows

    def post(self, site: str, lane: Lane, rows: Sequence[Row], kind: Kind = "new") -> None:
        """They go out after the next commit."""
        sender = self.sender(site)
        self.posted_to.add(site)
        for payload in encode_parcels(rows, kind):
            name = f"{self.state.generation:012}-{len(self._parcels):06}.parcel"
            with atomic_write(self._store.staging / name) as file:
                file.write(payload)
            self._parcels.append((sender, lane, sender.folder / lane.name / name))

    def commit(self) -> None:
        parcels = [file.relative_to(self._results).as_posix() for _, _, file in self._parcels]
        self.state.packed = self._packed
        self._store.commit_files(parquet.stage(self.rows, self._store.staging) + parcels, changed=())
        self._store.publish()
        self.outgoing.remove(self._packed)
        for sender, lane, file in self._parcels:
            sender.add(lane, file)
        self.rows, self._parcels, self._packed = [], [], []
        self.unanswered, self.with_new_rows, self.posted_to = set(), set(), set()


def _open_store(results: Path) -> Store[LinkState]:
    """A lost state loses no row: with a new origin, each end is sent what it lacks."""
    folder = results / LINK
    try:
        return Store(results, folder, LinkState, forwards=False)
    except InputError:
        if (folder / CHECKPOINT).exists():
            log.error("the state in %s can't be read, so the link starts afresh", folder)
    shutil.rmtree(folder / _PARCELS, ignore_errors=True)
    for file in filter(Path.is_file, list(folder.iterdir())):
        file.unlink()
    CheckpointWriter(folder).save(LinkState())
    return Store(results, folder, LinkState, forwards=False)


def _forwarded_rows(table: str, files: Sequence[Path]) -> list[Row]:
    """One damaged file does not hold up the others."""
    try:
        return rows_of(table, forwarded(table, scan_files(table, files)))
    except pl.exceptions.PolarsError as error:
        if len(files) > 1:
            return [row for file in files for row in _forwarded_rows(table, [file])]
        log.error("%s is damaged, and can't be forwarded: %s", files[0], error)
        return []
