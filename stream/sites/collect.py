"""`crankwatch collect`: keeps head office running, also while its disk is full."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from ...common.errors import InputError
from ...schemas.broker import Broker
from ...schemas.config.fleet_file import Fleet
from ...schemas.parcels import topic_of
from ...storage import parquet
from ...storage.compaction.compactor import Compactor
from ...storage.locks import running
from ...storage.state_files import STATE
from ..logs import ErrorLog
from ..mqtt.address import address_of
from ..mqtt.client import BrokerError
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
    address = address_of(fleet.broker)
    if fleet.head_office and str(address_of(fleet.head_office)) != str(address):
        raise InputError(
            "this is a site's fleet file, as it has [head_office]: `collect` needs head office's"
        )
    routes_of(fleet)
    if (results / STATE).exists():
        raise InputError(f"`crankwatch run` has used {results}: head office needs a folder of its own")
    parquet.create_tables(results)
    compactor, errors = Compactor(results, fleet.storage), ErrorLog(log, logging.ERROR)
    compactor.delete_expired(time.time_ns(), wait=False)
    with running(results), compactor:
        _try_login(fleet.broker)  # not before, as it may throw a running one off the broker
        while not stop.is_set():
            try:
                with closing(Office(fleet, results, models)) as office:
                    office.run(stop, on_ready)
            except OSError as error:  # the sites keep what is not committed
                errors.failed(f"can't write the results: {error.strerror}; trying again")
                stop.wait(_RETRY_S)


def _try_login(broker: Broker) -> None:
    """mosquitto grants any subscription, so only a message shows what its ACL allows."""
    answers: list[str | None] = []
    with connect(broker) as client, suppress(BrokerError):
        client.publish(topic_of("head-office", "down", "probe"), b"", answers.append)
        client.loop_until(lambda: answers)
    if any(answers):
        log.error("the broker won't let us answer the sites (%s): log in as head office's user", *answers)
