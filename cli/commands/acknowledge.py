from ..results import Alert, By, Folder, Note, open_results, remark


def acknowledge(folder: Folder, alert: Alert, note: Note = None, by: By = None) -> None:
    """Mark an alert as seen, until it gets worse."""
    from ...fleet import actions

    row = actions.acknowledge(open_results(folder), alert, remark(note, by))
    print(f"Acknowledged the alert on {row.engine!r}.")
