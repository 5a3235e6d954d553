from ..results import Engine, Folder, Note, open_results


def reset(folder: Folder, engine: Engine, note: Note = None) -> None:
    """Have an engine learn its baseline anew, after maintenance."""
    from ...fleet import actions

    actions.reset_baseline(open_results(folder), engine, note)
    print(f"{engine!r} starts on a new baseline within seconds, or when the worker next runs.")
