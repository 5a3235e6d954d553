from ..results import Alert, Folder, Note, open_results


def unshelve(folder: Folder, alert: Alert, note: Note = None) -> None:
    """Bring a shelved alert back."""
    from ...fleet import actions

    row = actions.unshelve(open_results(folder), alert, note)
    print(f"Unshelved the alert on {row.engine!r}.")
