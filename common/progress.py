"""How long work reports its progress."""

from collections.abc import Callable

OnProgress = Callable[[str, float], None]  # the name of a step, and the fraction of it that is done


def silent(step: str, done: float) -> None:
    """Show no progress."""
