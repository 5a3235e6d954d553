from typing import Annotated

import typer

from ..live import BrokerUrl, ModelFile, Results, logging_to_stderr, stop_signal, with_broker
from ..options import Config


def run(
    out: Results,
    broker: BrokerUrl = None,
    model: ModelFile = None,
    config: Config = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="[HOST:]PORT", help="Serve /metrics, /healthz and /readyz.")
    ] = None,
) -> None:
    """Watch a fleet live, from MQTT to Parquet."""
    stop = stop_signal()
    logging_to_stderr()

    from contextlib import nullcontext

    from ...schemas.fleet_file import load_fleet
    from ...stream.metrics import serving
    from ...stream.mqtt import address_of
    from ...stream.worker import Worker

    fleet = with_broker(load_fleet(config), broker)
    with Worker(fleet, out, model) as worker, serving(worker.metrics, metrics) if metrics else nullcontext():
        ready = f"ready: listening to {address_of(fleet.broker)}, writing to {out}"
        worker.run(stop, on_ready=lambda: print(ready, flush=True))
