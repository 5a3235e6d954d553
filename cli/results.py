"""What the commands that read a results folder share."""

import getpass
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..common.errors import InputError

if TYPE_CHECKING:
    from ..fleet import Results
    from ..fleet.actions import Remark

Folder = Annotated[
    Path, typer.Argument(metavar="DIR", help="The results: the --out of run, analyze or demo.")
]
Engine = Annotated[str, typer.Argument(help="The engine's name.")]
Alert = Annotated[str, typer.Argument(help="The alert's id, as `crankwatch alerts` lists it.")]
Note = Annotated[str | None, typer.Option(help="A remark to keep with it.")]
By = Annotated[str | None, typer.Option(help="Who does it. The default is your login name.")]


def remark(note: str | None, by: str | None) -> "Remark":
    from ..fleet.actions import Remark

    with suppress(KeyError, OSError):  # a container may run as a user that has no name
        by = by or getpass.getuser()
    return Remark(note, by)


def printable(text: str) -> str:
    """Names come from sensors, and must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def open_results(folder: Path, **choice: Any) -> "Results":
    """Refuse a folder that holds other things, where a report of no engines would mislead."""
    from ..fleet import Results
    from ..fleet.queries.engines import check_choice
    from ..schemas.tables import TABLES

    results = Results(folder, **choice)
    if not any(any((folder / table).glob("date=*")) for table in TABLES):
        raise InputError(f"{folder} holds no results: name the --out folder of `run`, `analyze` or `demo`")
    check_choice(results)
    return results
