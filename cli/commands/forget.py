from typing import Annotated

import typer

from ...common.error_text import listing
from ..results import By, Folder, Note, open_results, remark


def forget(
    folder: Folder,
    engines: Annotated[list[str], typer.Argument(metavar="ENGINE...", help="Names. * stands for any text.")],
    note: Note = None,
    by: By = None,
) -> None:
    """Stop watching engines that are gone, or were never real. Their results stay."""
    from ...fleet import actions

    rows = actions.forget_engines(open_results(folder), engines, remark(note, by))
    print(f"Forgot {listing(row.engine for row in rows)}. One that sends again starts with no baseline.")
