"""An evaluation as text and as a page."""

from collections.abc import Iterator
from pathlib import Path

import jinja2

from .evaluate import Evaluation
from .scores import Score

_IMPORTANCES = 15


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _title(evaluation: Evaluation) -> str:
    subject = (
        f"Model {evaluation.model}"
        if evaluation.model
        else f"{evaluation.method}, split by {evaluation.split}"
    )
    subject += ", with healthy references" if evaluation.reference else ""
    return subject + (" (simulated)" if evaluation.simulated else "")


def as_html(evaluation: Evaluation) -> str:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")), autoescape=True
    )
    pages.filters["percent"] = _percent
    importances = list(evaluation.importances.items())[: 2 * _IMPORTANCES]
    return pages.get_template("evaluation.html").render(
        e=evaluation, title=_title(evaluation), importances=importances
    )


def as_text(evaluation: Evaluation) -> str:
    return "\n".join(_lines(evaluation))


def _lines(e: Evaluation) -> Iterator[str]:
    yield _title(e)
    yield f"Accuracy of the best guess: {e.accuracy:.1%} of {e.windows:,} windows"
    yield f"In use: {1 - e.wrong - e.unknown:z.1%} right, {e.wrong:.1%} wrong, {e.unknown:.1%} unknown"
    yield from (f"  {count:,} unknown: {reason}" for reason, count in e.unknown_reasons.items())
    yield from (f"Warning: {warning}" for warning in e.warnings)
    yield from _table("Label", e.classes)
    if e.faults:
        yield from _table("Fault", e.faults)

    labels, counts = e.confusion.labels, e.confusion.counts
    width, cell = max(map(len, labels)), len(str(max(len(labels), *map(max, counts)))) + 2
    yield "\nConfusion: a row for each true label, a column for each best guess"
    yield " " * (width + 4) + "".join(f"{number + 1:>{cell}}" for number in range(len(labels)))
    for number, (label, row) in enumerate(zip(labels, counts, strict=True), 1):
        yield f"{number:>3} {label:<{width}}" + "".join(f"{count or '.':>{cell}}" for count in row)
    if e.importances:
        yield "\nMost important inputs"
        yield from (f"{share:>7.1%}  {name}" for name, share in list(e.importances.items())[:_IMPORTANCES])


def _table(heading: str, scores: dict[str, Score]) -> Iterator[str]:
    width = max(map(len, [heading, *scores]))
    yield f"\n{heading:<{width}}  Precision  Recall      F1  Windows"
    for name, s in scores.items():
        yield f"{name:<{width}}{_percent(s.precision):>11}{_percent(s.recall):>8}{s.f1:>8.1%}{s.windows:>9,}"
