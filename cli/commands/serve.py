import os
import time
from pathlib import Path
from typing import Annotated

import typer

from ..results import Folder, open_results


def serve(
    folder: Folder,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")] = 8050,
    token_file: Annotated[Path | None, typer.Option(help="Holds the token. Or set CRANKWATCH_TOKEN.")] = None,
    users: Annotated[
        Path | None, typer.Option(help="A CSV file of name, token and access (read or act).")
    ] = None,
) -> None:
    """Serve the live dashboard."""
    from ...fleet.web.guard import read_users
    from ...fleet.web.server import serving, warm_up

    token = (
        token_file.read_text("utf-8-sig", "replace").strip() if token_file else os.getenv("CRANKWATCH_TOKEN")
    )
    people = read_users(users) if users else []
    try:
        awaited = folder.is_dir() and not any(folder.glob("[!.]*"))  # the worker may be about to start
        results = folder if awaited else open_results(folder).folder
        warm_up(results, "24h")
        with serving(results, host, port, token, people) as address:
            print(f"The dashboard is ready at {address}", flush=True)
            warm_up(results, "7d", "30d")
            while True:  # Windows has no signal.pause, and Ctrl-C does not end its waits on an event
                time.sleep(3600)
    except KeyboardInterrupt:
        pass
