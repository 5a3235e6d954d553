from typing import Annotated

import typer

from ...common.errors import InputError
from ..results import Alert, By, Folder, Note, open_results, remark


def shelve(
    folder: Folder,
    alert: Alert,
    length: Annotated[str | None, typer.Option("--for", help="How long: 12h, 7d, 2w.")] = None,
    until: Annotated[str | None, typer.Option(help="Until when. A time with no zone is UTC.")] = None,
    note: Note = None,
    by: By = None,
) -> None:
    """Set an alert aside for a time, or until it gets worse."""
    from ...fleet import actions
    from ...fleet.times import now, to_length, to_time

    if bool(length) == bool(until):
        raise InputError("say how long to shelve it, with either --for 7d or --until 2027-03-01")
    end = to_time(until) if until else now() + to_length(length or "")
    row = actions.shelve(open_results(folder), alert, end, remark(note, by))
    print(f"Shelved the alert on {row.engine!r} until {end:%Y-%m-%d %H:%M} UTC.")
