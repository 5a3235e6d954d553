import time
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import typer

from ...common.errors import InputError
from ..live import BrokerUrl, with_broker
from ..options import Config
from ..progress import progress

_LONGEST_S = 86_400


def simulate(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write recordings to a new folder.")] = None,
    broker: BrokerUrl = None,
    design: Literal["diesel", "twin", "petrol", "v12", "v16"] = "diesel",
    engines: Annotated[int, typer.Option(min=1, max=10_000, metavar="N")] = 3,
    condition: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="Repeatable. [default: all to write, healthy to publish]"),
    ] = None,
    rpm: Annotated[
        list[float] | None, typer.Option(metavar="N", help="Repeatable. [default: the design's middle speed]")
    ] = None,
    load: Annotated[list[float] | None, typer.Option(metavar="0..1", help="Repeatable. [default: 1]")] = None,
    sensor: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable. [default: the design's first]")
    ] = None,
    duration: Annotated[
        float | None,
        typer.Option(metavar="S", help="Seconds. [default: 4 for each recording, 600 to publish]"),
    ] = None,
    rate: Annotated[int, typer.Option(metavar="HZ")] = 25_600,
    crank: Annotated[
        Literal["rpm", "teeth", "cam"], typer.Option(help="Mean speed, tooth times, or those and a cam mark.")
    ] = "cam",
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The number of the first engine.")] = 1,
    after: Annotated[float, typer.Option(metavar="S", help="Run healthy for this long first.")] = 0,
    speed: Annotated[
        float, typer.Option(min=0, metavar="X", help="Times real time; 0 is as fast as possible.")
    ] = 1.0,
    fleet_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a fleet file for these engines, for `run`.")
    ] = None,
    config: Config = None,
) -> None:
    """Publish a simulated fleet, or write labelled recordings with a manifest."""
    from ...lab.simulator.designs import DESIGNS, GENSETS
    from ...lab.simulator.engine import START_US, SimulatedEngine
    from ...lab.simulator.files import write_recordings
    from ...lab.simulator.fleets import Duty, fleet_messages, write_fleet_file
    from ...schemas.config.fleet_file import load_fleet
    from ...schemas.signals import SECOND
    from ...stream.publisher import publish

    settings, kind = with_broker(load_fleet(config), broker).broker, (DESIGNS | GENSETS)[design]
    if (out and broker) or not (out or settings.url or fleet_file):
        raise InputError("give either --out DIR to write recordings, or --broker URL to publish")
    seconds = duration if duration is not None else 4 if out else 600
    if not (0.1 <= seconds <= _LONGEST_S and after >= 0):
        raise InputError(f"--duration must be from 0.1 to {_LONGEST_S:,} s, and --after not below 0")
    duties = [
        Duty(at_rpm, at_load, label)
        for at_rpm, at_load in product(rpm or [kind.speeds_rpm[len(kind.speeds_rpm) // 2]], load or [1.0])
        for label in condition or (kind.labels_at(at_rpm) if out else ["healthy"])
    ]
    # A stream that is faster than the clock starts in the past, so that it never lies in the future.
    ahead_s = max(seconds - seconds / speed, 0) if speed > 0 else seconds
    start_us = START_US if out else round((time.time() - ahead_s) * SECOND)
    fleet = [
        SimulatedEngine(
            f"simulated-{design}-{n:03}",
            design=kind,
            seed=n,
            rate_hz=rate,
            sensors=sensor,
            start_us=start_us,
            speed=crank,
        )
        for n in range(seed, seed + engines)
    ]
    if fleet_file:
        write_fleet_file(fleet, fleet_file)
        print(f"The simulated engines are described in {fleet_file}.")
    if out:
        with progress() as show:
            manifest = write_recordings(fleet, duties, seconds, out, show)
        print(f"Simulated recordings are listed in {manifest}. Use --config {out / 'fleet.toml'} with them.")
    elif settings.url:
        if len(duties) > engines:
            raise InputError(
                f"{len(duties)} speeds, loads and conditions need --engines {len(duties)} or more"
            )
        messages = fleet_messages(fleet, duties, seconds, after)
        from ...stream.logs import log_to_stderr

        log_to_stderr()
        print(f"Publishing {seconds:g} s of {engines} simulated engines.", flush=True)
        publish(messages, settings, speed)
