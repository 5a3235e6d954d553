"""The factor from a file's numbers to m/s²."""

from ...common.errors import InputError
from ...schemas.units import MOTION, is_acceleration, metres_per_s2, spelling
from .entry import Entry
from .series import Series


def find_scale(series: Series, entry: Entry, *, overrules: bool) -> tuple[float, str | None]:
    """The factor, and a note if it rests on an assumption. Only a manifest `overrules` the file's unit."""
    own = metres_per_s2(series.unit) if series.unit and is_acceleration(series.unit) else None
    given = metres_per_s2(entry.unit) if entry.unit else None
    if own and given and own != given and not overrules:
        raise InputError(
            f"{series.name!r} is in {series.unit}, not {entry.unit}: leave out --unit, "
            "or overrule the file in a manifest's column 'unit'"
        )
    if spelling(series.unit or "") in MOTION and not given:
        raise InputError(
            f"{series.name!r} is in {series.unit}, and only acceleration can be analysed. "
            "If the file is wrong, give the unit with --unit"
        )
    if own or given or entry.scale:
        return (given or own or 1.0) * (entry.scale or 1.0), None
    if series.unit:
        return 1.0, (
            f"the signal is in {series.unit}, which is not an acceleration, and so are its levels in the "
            "results. To have m/s², give the factor with --scale"
        )
    return 1.0, "the signal states no unit, so m/s² is assumed. If that is wrong, give --unit or --scale"
