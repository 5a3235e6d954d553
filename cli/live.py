"""What the commands that run the pipeline or use a broker share."""

import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ..schemas.config.fleet_file import Fleet

Results = Annotated[Path, typer.Option("--out", metavar="DIR", help="The results folder.")]
BrokerUrl = Annotated[
    str | None,
    typer.Option("--broker", metavar="URL", help="mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS."),
]
ModelFile = Annotated[
    Path | None, typer.Option("--model", metavar="FILE", help="The model for engines whose type names none.")
]
Workers = Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Processes to share the work among.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the workers on this Ray cluster.")]


def with_broker(fleet: "Fleet", url: str | None) -> "Fleet":
    from msgspec.structs import replace

    return replace(fleet, broker=replace(fleet.broker, url=url or fleet.broker.url))


def stop_signal() -> threading.Event:
    """An event that SIGINT and SIGTERM set."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
