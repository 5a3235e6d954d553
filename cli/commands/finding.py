from typing import Annotated

import typer

from ..results import By, Engine, Folder, Note, open_results, remark


def finding(
    folder: Folder,
    engine: Engine,
    label: Annotated[str, typer.Argument(help="The condition that was found, or healthy.")],
    since: Annotated[str, typer.Option(help="When it began. A time with no zone is UTC.")],
    until: Annotated[str | None, typer.Option(help="When it ended. The default is now.")] = None,
    note: Note = None,
    by: By = None,
) -> None:
    """Record what condition an engine was in, for `train` to learn from."""
    from ...fleet import actions
    from ...fleet.queries.findings import contradictions
    from ...fleet.times import now, to_time

    results, start, end = open_results(folder), to_time(since), to_time(until or now())
    overruled = contradictions(results, engine, label, start, end)
    row = actions.record_finding(results, engine, label, start, end, remark(note, by))
    print(f"Recorded {row.label!r} for {engine!r}, with the id {row.id}.")
    if overruled:
        print(f"It overrules {' and '.join(overruled)}. `crankwatch withdraw` takes it back.")
