from pathlib import Path
from typing import Annotated

import typer

from ..live import BrokerUrl, Results, stop_signal, with_broker
from ..options import Config

SitesModel = Annotated[
    Path | None,
    typer.Option(
        "--model", metavar="FILE", help="A model to send to the sites, for engines whose type names none."
    ),
]


def collect(out: Results, broker: BrokerUrl = None, model: SitesModel = None, config: Config = None) -> None:
    """Gather the results of many sites at head office."""
    stop = stop_signal()

    from ...schemas.config.fleet_file import load_fleet
    from ...stream.logs import log_to_stderr
    from ...stream.mqtt.address import address_of
    from ...stream.sites.collect import collect as collect_sites

    log_to_stderr()
    fleet = with_broker(load_fleet(config), broker)
    ready = f"ready: listening for sites at {address_of(fleet.broker)}, writing to {out}"
    collect_sites(fleet, out, stop, lambda: print(ready, flush=True), model)
