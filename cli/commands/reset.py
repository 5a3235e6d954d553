from typing import Annotated

import typer

from ...common.error_text import listing
from ..results import By, Folder, Note, open_results, remark


def reset(
    folder: Folder,
    engine: Annotated[str | None, typer.Argument(help="The engine's name.")] = None,
    type: Annotated[str | None, typer.Option(help="Every engine of this type, in place of one.")] = None,
    channel: Annotated[str | None, typer.Option(help="Only this channel, as after moving a sensor.")] = None,
    note: Note = None,
    by: By = None,
) -> None:
    """Have an engine learn its baseline anew, after maintenance."""
    from ...fleet import actions

    rows = actions.reset_baseline(open_results(folder), engine, remark(note, by), type=type, channel=channel)
    print(f"Reset {listing(row.engine for row in rows)}. It takes effect when a worker sees it.")
