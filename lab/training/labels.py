"""From the labels that users write to a model's classes."""

from collections.abc import Collection, Sequence

from ...common.error_text import listing, suggestion
from ...common.errors import InputError
from ...schemas.model import HEALTHY, UNKNOWN, Model, is_fault, label_parts


def classes_of(labels: Sequence[str], healthy_names: Sequence[str] = ()) -> list[str]:
    """Each label's class. `b + a` and `a+b` are one, and so are all labels that mean a healthy engine."""
    classes = {label: _canonical(label, healthy_names) for label in dict.fromkeys(labels)}
    return with_one_healthy([classes[label] for label in labels])


def with_one_healthy(labels: Sequence[str]) -> list[str]:
    """If several of the labels mean a healthy engine, they all become `healthy`."""
    healthy = {label for label in set(labels) if not is_fault(label)}
    return [HEALTHY if len(healthy) > 1 and label in healthy else label for label in labels]


def _canonical(label: str, healthy_names: Sequence[str]) -> str:
    healthy = {name.strip().casefold() for name in healthy_names}
    parts = [HEALTHY if part.casefold() in healthy else part for part in label_parts(label)]
    if not parts or UNKNOWN in (part.casefold() for part in parts):
        raise InputError(f"{label!r} can't be a label: name the condition, or leave that recording out")
    if len(parts) > 1 and not all(map(is_fault, parts)):
        raise InputError(f"{label!r} can't be a label: join only faults with +")
    return "+".join(parts)


def check_healthy_names(healthy_names: Sequence[str], labels: Collection[str]) -> None:
    for name in healthy_names:
        if name.strip().casefold() not in {label.strip().casefold() for label in labels}:
            raise InputError(f"no window has the healthy label {name!r}: {suggestion(name, sorted(labels))}")


def no_healthy_label(model: Model, name_it: str, confirm: str) -> str:
    """The warning for a model that raises no alerts, with the caller's two ways to change that."""
    return (
        f"None of the labels {listing(model.classes)} is known to mean a healthy engine, so this model's "
        f"verdicts will raise no alert. Name the healthy label with {name_it}, or confirm with {confirm} "
        "that all are faults."
    )
