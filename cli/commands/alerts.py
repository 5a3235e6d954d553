from typing import Annotated

import typer

from ..results import Folder, open_results, printable


def alerts(
    folder: Folder,
    site: Annotated[str | None, typer.Option(help="Only this site.")] = None,
    engine: Annotated[str | None, typer.Option(help="Only this engine.")] = None,
    cleared: Annotated[bool, typer.Option("--all", help="Also those that have cleared.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the open alerts, the most urgent first."""
    import msgspec

    from ...fleet import alert_history, open_alerts

    rows = (alert_history if cleared else open_alerts)(
        open_results(folder, site=site, engine=engine)
    ).to_dicts()
    if as_json:
        print(msgspec.json.encode(rows).decode())
        return
    for row in rows:
        head = f"{row['id']}  {row['engine']}  {row['severity']} {row['kind']}, {row['status']}"
        for line in (f"{head}, raised {row['raised']:%Y-%m-%d %H:%M} UTC", f"    {row['message']}"):
            print(printable(line))
    if not rows:
        print("No alerts." if cleared else "No open alerts.")
