"""The `crankwatch` program. Commands import what they need when called, so that `--help` is quick."""

import errno
import gc
import importlib
import os
import pkgutil
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..common.errors import InputError
from . import commands

app = typer.Typer(
    help="Watch fleets of piston engines through their vibration and crank speed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("crankwatch"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(
        getattr(importlib.import_module(f"{commands.__name__}.{module.name}"), module.name)
    )


def _explained(error: OSError) -> str:
    """The private files of a results folder mean nothing to a user."""
    from ..storage.locks import PRIVATE

    if not error.filename:
        return str(error)
    results, is_private, _ = str(error.filename).partition(os.sep + PRIVATE)
    is_unreadable = os.path.exists(error.filename) and not os.access(error.filename, os.R_OK)  # noqa: PTH110
    if is_private and error.errno in (errno.EACCES, errno.EROFS) and not is_unreadable:
        return f"can't write to {results} ({error.strerror}): run this as a user who may change it"
    return f"{error.filename}: {error.strerror}"


def main() -> None:
    # No matrix here is large enough for threads to pay. They spin for a fifth of a second in each worker.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(10_000)  # imports and the compiler make many objects, and hardly any garbage
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clear up as after Ctrl-C
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    try:
        app()
    except InputError as error:
        sys.exit(f"error: {error}")
    except RuntimeError:  # which numba raises on import if it can write to none of these folders
        cache = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or Path.home()
        if os.access(cache, os.W_OK) or os.access(Path(__file__).parent, os.W_OK):
            raise
        sys.exit("error: compiled code can't be stored: set NUMBA_CACHE_DIR to a folder that you can write")
    except OSError as error:
        sys.exit(f"error: {_explained(error)}")
    finally:
        gc.freeze()  # or Python spends up to half a second on collections as it exits
