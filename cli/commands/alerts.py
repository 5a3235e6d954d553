import sys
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

    from ...fleet import alert_history, links, open_alerts

    results = open_results(folder, site=site, engine=engine)
    rows = (alert_history if cleared else open_alerts)(results).to_dicts()
    for name, reason in links(results).filter(state="cut_off")["site", "reason"].rows():
        print(printable(f"{name} is cut off, so its new alerts are missing. {reason}."), file=sys.stderr)
    if as_json:
        print(msgspec.json.encode(rows).decode())
        return
    for row in rows:
        head = f"{row['id']}  {row['engine']}  {row['severity']} {row['kind']}, {row['status']}"
        for line in (f"{head}, raised {row['raised']:%Y-%m-%d %H:%M} UTC", f"    {row['message']}"):
            print(printable(line))
    if not rows:
        print("No alerts." if cleared else "No open alerts.")
