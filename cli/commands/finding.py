from typing import Annotated

import typer

from ..results import Engine, Folder, Note, open_results


def finding(
    folder: Folder,
    engine: Engine,
    label: Annotated[str, typer.Argument(help="The condition that was found, or healthy.")],
    since: Annotated[str, typer.Option(help="When it began. A time with no zone is UTC.")],
    until: Annotated[str | None, typer.Option(help="When it ended. The default is now.")] = None,
    note: Note = None,
) -> None:
    """Record what condition an engine was in, for `train` to learn from."""
    from ...fleet import actions
    from ...fleet.times import now

    row = actions.record_finding(open_results(folder), engine, label, since, until or now(), note)
    print(f"Recorded {row.label!r} for {engine!r}.")
