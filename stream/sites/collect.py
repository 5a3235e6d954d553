"""`crankwatch collect`: keeps head office running, also while its disk is full."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path

from ...common.errors import InputError
from ...schemas.config.fleet_file import Fleet
from ...storage import parquet
from ...storage.compaction.compactor import Compactor
from ...storage.locks import running
from ...storage.state_files import STATE
from ..logs import ErrorLog
from ..mqtt.address import address_of
from ..mqtt.connection import connect
from ..notify.routes import routes_of
from .offered_models import OfferedModels
from .office import Office

log = logging.getLogger(__name__)

_RETRY_S = 5


def collect(
    fleet: Fleet,
    results: Path,
    stop: threading.Event,
    on_ready: Callable[[], None],
    model: Path | None = None,
) -> None:
    """Work until `stop` is set."""
    models, results, on_ready = OfferedModels(fleet, model), results.absolute(), cache(on_ready)
    routes_of(fleet)
    address_of(fleet.broker)
    if (results / STATE).exists():
        raise InputError(f"`crankwatch run` has used {results}: head office needs a folder of its own")
    parquet.create_tables(results)
    compactor, errors = Compactor(results, fleet.storage), ErrorLog(log, logging.ERROR)
    compactor.delete_expired(time.time_ns(), wait=False)
    with running(results), compactor:
        connect(fleet.broker).disconnect()  # not before, as it may throw a running one off the broker
        while not stop.is_set():
            try:
                with closing(Office(fleet, results, models)) as office:
                    office.run(stop, on_ready)
            except OSError as error:  # the sites keep what is not committed
                errors.failed(f"can't write the results: {error.strerror}; trying again")
                stop.wait(_RETRY_S)
