from typing import Annotated

import typer

from ..live import BrokerUrl, ModelFile, Ray, Results, Workers, stop_signal, with_broker
from ..options import Config

Metrics = Annotated[
    str | None,
    typer.Option(
        metavar="[HOST:]PORT",
        help="Serve /metrics, /healthz and /readyz. Each further worker takes the next port.",
    ),
]
TakeOver = Annotated[
    bool, typer.Option("--take-over", help="Let a copy of a results folder take the original's messages.")
]


def run(
    out: Results,
    broker: BrokerUrl = None,
    model: ModelFile = None,
    config: Config = None,
    workers: Workers = 1,
    ray: Ray = None,
    metrics: Metrics = None,
    take_over: TakeOver = False,
) -> None:
    """Watch a fleet live, from MQTT to Parquet."""
    stop = stop_signal()

    from ...schemas.config.fleet_file import load_fleet
    from ...stream.logs import log_to_stderr
    from ...stream.mqtt.address import address_of
    from ...stream.run import run_fleet

    log_to_stderr()
    fleet = with_broker(load_fleet(config), broker)
    ready = f"ready: listening to {address_of(fleet.broker)}, writing to {out}"
    run_fleet(
        fleet,
        out,
        stop,
        lambda: print(ready, flush=True),
        model=model,
        workers=workers,
        ray=ray,
        metrics=metrics,
        take_over=take_over,
    )
