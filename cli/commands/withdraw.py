from typing import Annotated

import typer

from ..results import By, Folder, Note, open_results, remark


def withdraw(
    folder: Folder,
    finding: Annotated[
        str, typer.Argument(help="The finding's id, as the `history` sheet of a report has it.")
    ],
    note: Note = None,
    by: By = None,
) -> None:
    """Take a finding back, so that `train` no longer learns from it."""
    from ...fleet import actions

    row = actions.withdraw_finding(open_results(folder), finding, remark(note, by))
    print(f"Withdrew the finding {row.label!r} for {row.engine!r}.")
