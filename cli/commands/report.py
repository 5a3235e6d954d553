from pathlib import Path
from typing import Annotated

import typer

from ...common.errors import InputError
from ..progress import progress
from ..results import Folder, open_results


def report(
    folder: Folder,
    out: Annotated[Path, typer.Option(help="The file to write: HTML, or CSV if it ends in .csv.")],
    since: Annotated[
        str | None, typer.Option(help="Start of the period. A time with no zone is the report's.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="End of the period, not itself included.")] = None,
    last: Annotated[
        str | None, typer.Option(help="Only this long before the fleet's newest data: 12h, 7d, 4w.")
    ] = None,
    site: Annotated[str | None, typer.Option(help="Only this site.")] = None,
    engine: Annotated[str | None, typer.Option(help="Only this engine.")] = None,
    sheet: Annotated[
        str | None, typer.Option(help="For CSV: engines (default), alerts, days, verdicts or history.")
    ] = None,
    time_zone: Annotated[
        str | None,
        typer.Option(help="Such as Europe/Berlin. The default is the site's in the fleet file, or UTC."),
    ] = None,
) -> None:
    """Write a report on the fleet, a site or an engine."""
    from ...fleet.queries import period
    from ...fleet.queries.engines import time_zone_of
    from ...fleet.web.report import write_report

    if since and last:
        raise InputError("--since and --last both set the start of the period: give one of them")
    results = open_results(folder, site=site, engine=engine)
    results = results.replace(since=since, until=until, time_zone=time_zone or time_zone_of(results))
    with progress() as show:
        write_report(period.last(results, last) if last else results, out, sheet=sheet, progress=show)
    print(f"Wrote {out}")
