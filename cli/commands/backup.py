from pathlib import Path
from typing import Annotated

import typer

from ..progress import progress


def backup(
    results: Annotated[Path, typer.Argument(metavar="DIR", help="The results folder. It may be in use.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the copy.")],
) -> None:
    """Copy a results folder, with rows and baselines that agree."""
    from ...storage.backup import back_up

    with progress() as show:
        back_up(results, out, show)
    print(f"The backup is in {out}.")
