from ..results import Alert, Folder, Note, open_results


def acknowledge(folder: Folder, alert: Alert, note: Note = None) -> None:
    """Mark an alert as seen, until it gets worse."""
    from ...fleet import actions

    row = actions.acknowledge(open_results(folder), alert, note)
    print(f"Acknowledged the alert on {row.engine!r}.")
