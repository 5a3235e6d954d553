from ..results import Alert, By, Folder, Note, open_results, remark


def unshelve(folder: Folder, alert: Alert, note: Note = None, by: By = None) -> None:
    """Bring a shelved alert back."""
    from ...fleet import actions

    row = actions.unshelve(open_results(folder), alert, remark(note, by))
    print(f"Unshelved the alert on {row.engine!r}.")
