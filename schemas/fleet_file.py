"""The fleet file: the broker, engine types and engines."""

from pathlib import Path

import msgspec

from .broker import Broker
from .engine import EngineType
from .errors import InputError
from .monitoring import Limits, Notify
from .storage import Storage


class TypeSettings(EngineType, frozen=True, forbid_unknown_fields=True):
    """An engine type, and how engines of that type are watched."""

    model: str | None = None  # path of the model file
    limits: Limits = Limits()


class Engine(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    type: str | None = None
    site: str | None = None


class Fleet(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    broker: Broker = Broker()
    storage: Storage = Storage()
    notify: Notify = Notify()
    types: dict[str, TypeSettings] = {}
    engines: dict[str, Engine] = {}

    def type_of(self, engine: str) -> TypeSettings:
        """An engine that the file doesn't list is a four-stroke with default settings."""
        name = self.engines.get(engine, Engine()).type
        return TypeSettings() if name is None else self.types[name]


def load_fleet(path: Path | None) -> Fleet:
    if path is None:
        return Fleet()
    try:
        return msgspec.toml.decode(path.read_bytes(), type=Fleet)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}") from None
