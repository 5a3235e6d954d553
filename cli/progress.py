"""Progress bars for long work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..common.progress import OnProgress

_LINE_EVERY_S = 5


@contextmanager
def progress() -> Iterator[OnProgress]:
    """Give a callback that takes the name of a step and the fraction done, and shows them on stderr."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1)
        shown = time.monotonic()

        def show(step: str, done: float) -> None:
            nonlocal shown
            bar.update(task, description=escape(step), completed=done)
            if not console.is_terminal and time.monotonic() - shown > _LINE_EVERY_S:
                console.out(f"{step}: {done:.0%}", highlight=False)
                shown = time.monotonic()

        yield show
