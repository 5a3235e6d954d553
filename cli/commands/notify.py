import logging
from pathlib import Path
from typing import Annotated

import typer

from ...common.error_text import suggestion
from ...common.errors import InputError


def notify(
    config: Annotated[Path, typer.Option(metavar="FILE", help="The fleet file.")],
    to: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this destination.")] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show what email and chat services answer. It may show secrets.")
    ] = False,
) -> None:
    """Send a test alert to each destination and webhook in the fleet file."""
    from ...schemas.config.fleet_file import load_fleet
    from ...stream.notify.routes import example_notification, routes_of
    from ...stream.notify.sender import try_sending

    fleet = load_fleet(config)
    routes = {route.name: route for route in routes_of(fleet)}
    if not routes:
        raise InputError(f"{config} has no destination: add a [[notify.destinations]] table")
    for name in set(to or ()) - routes.keys():
        raise InputError(f"no destination is named {name!r}: {suggestion(name, routes)}")
    if verbose:
        logging.getLogger("apprise").addHandler(logging.StreamHandler())
        logging.getLogger("apprise").setLevel(logging.DEBUG)
    failed = 0
    for name in to or routes:
        error = try_sending(routes[name], [example_notification()])
        print(f"{name}: failed: {error}" if error else f"{name}: sent", flush=True)
        failed += error is not None
    if failed:
        raise InputError(f"the test alert did not reach {failed} of {len(to or routes)} destinations")
