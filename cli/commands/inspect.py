from pathlib import Path
from typing import Annotated

import typer

from ...common.errors import InputError
from ..options import Config, Reading, reads_recordings
from ..progress import progress

Picture = Annotated[Path, typer.Option(metavar="FILE", help="The picture: .png, .svg or .pdf.")]
Manifest = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A manifest that describes the recording.")
]
Baseline = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="An earlier recording, or a results folder, to compare with."),
]
Time = Annotated[
    str | None,
    typer.Option(
        "--time", metavar="TIME", help="In a results folder, the record at this time, and not the last."
    ),
]
ModelFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Use its centres and give its label.")]


@reads_recordings
def inspect(
    recording: Annotated[Path, typer.Argument(metavar="RECORDING", help="A file, or a results folder.")],
    reading: Reading,
    out: Picture = Path("inspect.png"),
    at: Annotated[float, typer.Option(metavar="S", min=0, help="Seconds into the recording.")] = 0,
    time: Time = None,
    manifest: Manifest = None,
    baseline: Baseline = None,
    model: ModelFile = None,
    config: Config = None,
) -> None:
    """Plot a recording's cycles, modes and spectra, and with a cam mark its energy by crank angle."""
    from ...fleet.times import to_time
    from ...lab.analysis import inspection
    from ...lab.analysis.excerpts import from_file, from_results
    from ...lab.plots.canvas import check_picture
    from ...lab.recordings.listing import is_results_folder
    from ...schemas.config.fleet_file import load_fleet
    from ...schemas.model import load_model

    check_picture(out)
    in_results = is_results_folder(recording)
    if (at or manifest) if in_results else time:
        raise InputError("--time is for a results folder, and --at and --manifest are for a file")
    fleet, saved = load_fleet(config), load_model(model) if model else None
    with progress() as show:
        if in_results:
            chosen = from_results(recording, fleet, reading, time=to_time(time) if time else None)
        else:
            chosen = from_file(recording, manifest, at, fleet, reading, show)
        if baseline and is_results_folder(baseline):
            before = from_results(
                baseline,
                fleet,
                reading if in_results else {"engine": reading["engine"]},
                like=chosen.windows[0],
            )
        else:
            before = from_file(baseline, manifest, 0, fleet, reading, show) if baseline else None
        show("Drawing", 0)
        lines = inspection.inspect(chosen, before, saved, fleet, out)
    print(*lines, f"Plots are in {out}.", sep="\n")
