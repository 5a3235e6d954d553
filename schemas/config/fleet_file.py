"""The fleet file: the broker, engine types, engines and payload mappings."""

from pathlib import Path
from typing import Any, Literal
from zoneinfo import available_timezones

import msgspec

from ...common.delimited import open_text, visible
from ...common.error_text import at, suggestion
from ...common.errors import InputError
from ...common.lists import read_records, require_one_spelling
from ..broker import Broker
from .engine import EngineType
from .head_office import HeadOffice
from .mapping import Mapping
from .monitoring import AlertOverrides, CustomMeasure, Limits, Overrides, WatchSettings
from .notify import Notify
from .storage import Storage
from .toml_reader import Mistake, convert, parse_toml


class TypeSettings(EngineType, frozen=True, forbid_unknown_fields=True):
    """An engine type, and how engines of that type are watched."""

    model: str | None = None  # path of the model file
    limits: Limits = Limits()
    channels: tuple[str, ...] = ()  # those to watch. With none listed, all are.
    alerts: AlertOverrides | None = None  # pyright: ignore[reportInvalidTypeForm]
    by_channel: dict[str, Overrides] = {}
    measures: dict[str, CustomMeasure] = {}


class Engine(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    type: str | None = None
    site: str | None = None
    channels: tuple[str, ...] = ()  # in place of its type's
    alerts: AlertOverrides | None = None  # pyright: ignore[reportInvalidTypeForm]
    limits: Limits = Limits()
    by_channel: dict[str, Overrides] = {}


_UNLISTED_ENGINE, _DEFAULT_TYPE = Engine(), TypeSettings()


class Fleet(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1] = 1
    broker: Broker = Broker()
    storage: Storage = Storage()
    notify: Notify = Notify()
    types: dict[str, TypeSettings] = {}
    engines: dict[str, Engine] = {}
    assets: str | None = None  # path of a CSV file with further engines
    sites: tuple[str, ...] = ()  # if any are listed, an engine's site must be one of them
    mappings: tuple[Mapping, ...] = ()
    time_zone: str | None = None  # in which the dashboard and reports show times
    time_zones: dict[str, str] = {}  # by site, in place of `time_zone`
    head_office: HeadOffice | None = None

    def type_of(self, engine: str) -> TypeSettings:
        """An engine that the file doesn't list is a four-stroke with default settings."""
        name = self.engines.get(engine, _UNLISTED_ENGINE).type
        return _DEFAULT_TYPE if name is None else self.types[name]

    def channels_of(self, engine: str) -> tuple[str, ...]:
        """The channels to watch, or nothing for all."""
        return self.engines.get(engine, _UNLISTED_ENGINE).channels or self.type_of(engine).channels

    def watch_settings(self, engine: str, channel: str | None = None) -> WatchSettings:
        """An engine's settings go before its type's, and in each a channel's go before the general ones."""
        settings = WatchSettings(channels=self.channels_of(engine), measures=self.type_of(engine).measures)
        for table in self.type_of(engine), self.engines.get(engine, _UNLISTED_ENGINE):
            settings = settings.overridden(Overrides(table.alerts, table.limits))
            settings = settings.overridden(table.by_channel.get(channel or "", Overrides()))
        return settings


def load_fleet(path: Path | None) -> Fleet:
    """Paths in the file count from its folder, and come back absolute."""
    if path is None:
        return Fleet()
    with at(path):
        with open_text(path) as file:
            text = visible(file.read())
        document = parse_toml(text)
        if not document:
            raise InputError("it holds no settings")
        try:
            fleet = convert(_anchored(document, path.absolute().parent), Fleet)
            for name, engine in fleet.engines.items():
                _check_engine(fleet, name, engine)
            for name, kind in fleet.types.items():
                _load_measures(name, kind, path.absolute().parent)
        except Mistake as mistake:
            raise mistake.located(text) from None
    if fleet.assets:
        with at(fleet.assets):
            fleet = msgspec.structs.replace(fleet, engines=_with_assets(fleet, Path(fleet.assets)))
    with at(path):
        _check_time_zones(fleet)
    with at(fleet.assets or path):
        require_one_spelling("site", (engine.site for engine in fleet.engines.values()))
    return fleet


def _anchored(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    types = document.get("types")
    for table in [document, *document.values(), *(types.values() if isinstance(types, dict) else ())]:
        for key, value in table.items() if isinstance(table, dict) else ():
            if isinstance(value, str) and (key in ("model", "assets") or key.endswith("_file")):
                table[key] = str(folder / Path(value).expanduser())
    return document


def _check_engine(fleet: Fleet, name: str, engine: Engine) -> None:
    if engine.type is not None and engine.type not in fleet.types:
        problem = f"no type is named {engine.type!r}: {suggestion(engine.type, fleet.types)}"
        raise Mistake(("engines", name, "type"), problem)
    if fleet.sites and engine.site is not None and engine.site not in fleet.sites:
        problem = f"{engine.site!r} is not in `sites`: {suggestion(engine.site, fleet.sites)}"
        raise Mistake(("engines", name, "site"), problem)


def _load_measures(type_name: str, kind: TypeSettings, folder: Path) -> None:
    for name, measure in kind.measures.items():
        place = "types", type_name, "measures", name, "function"
        if ":" not in measure.function:
            raise Mistake(place, 'give the file and the name, such as "measures.py:crest_factor"')
        kind.measures[name] = msgspec.structs.replace(measure, function=str(folder / measure.function))
        try:
            kind.measures[name].load()
        except Exception as error:
            raise Mistake(place, f"{measure.function!r} can't be loaded: {error!r}") from None


def _check_time_zones(fleet: Fleet) -> None:
    sites = {*fleet.sites, *(engine.site for engine in fleet.engines.values() if engine.site)}
    for site in fleet.time_zones.keys() - sites:
        raise InputError(f"`time_zones` names {site!r}, which is no site: {suggestion(site, sorted(sites))}")
    if zones := {*filter(None, [fleet.time_zone, *fleet.time_zones.values()])}:
        for zone in zones - (known := available_timezones()):
            raise InputError(f"{zone!r} is not a time zone: {suggestion(zone, sorted(known))}")


def _with_assets(fleet: Fleet, path: Path) -> dict[str, Engine]:
    engines = dict(fleet.engines)
    if not path.is_file():
        raise InputError("there is no such file: `assets` in the fleet file counts from that file's folder")
    for record in read_records(path, "engine", ("type", "site")):
        name, engine = record.text("engine") or "", Engine(record.text("type"), record.text("site"))
        with at(f"line {record.line}"):
            if name in engines:
                raise InputError(f"engine {name!r} is listed twice, here or in the fleet file: keep one")
            _check_engine(fleet, name, engine)
        engines[name] = engine
    return engines
