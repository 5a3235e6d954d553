import time
from pathlib import Path
from typing import Annotated

import typer

from ...common.errors import InputError


def demo(
    engines: Annotated[int, typer.Option(min=1, max=100, metavar="N")] = 6,
    duration: Annotated[
        float | None,
        typer.Option(min=1, metavar="S", help="Seconds to run. [default: 600, or 15 with --no-serve]"),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new results folder. [default: demo-results/TIME]")
    ] = None,
    serve: Annotated[bool, typer.Option(help="Serve the dashboard meanwhile.")] = True,
) -> None:
    """The whole system on a simulated fleet, in which one engine develops a fault."""
    out = out or Path("demo-results", time.strftime("%Y-%m-%d-%H%M%S"))
    if (out / "windows").exists():
        raise InputError(
            f"{out} already holds results, and simulated ones must not mix in: choose another --out"
        )
    print("Every engine here is simulated. The first run also compiles the numerical code.", flush=True)

    from ..demo_runner import show_demo

    show_demo(engines, duration or (600 if serve else 15), out, serve)
