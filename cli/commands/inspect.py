from pathlib import Path
from typing import Annotated

import typer

from ..options import Config, Reading, reads_recordings
from ..progress import progress

Picture = Annotated[Path, typer.Option(metavar="FILE", help="The picture: .png, .svg or .pdf.")]
Manifest = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A manifest that describes the recording.")
]
Baseline = Annotated[Path | None, typer.Option(metavar="FILE", help="An earlier recording to compare with.")]
ModelFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Use its centres and give its label.")]


@reads_recordings
def inspect(
    recording: Annotated[Path, typer.Argument(metavar="RECORDING", help="The file to look at.")],
    reading: Reading,
    out: Picture = Path("inspect.png"),
    at: Annotated[float, typer.Option(metavar="S", min=0, help="Seconds into the recording.")] = 0,
    manifest: Manifest = None,
    baseline: Baseline = None,
    model: ModelFile = None,
    config: Config = None,
) -> None:
    """Plot a recording's cycles, modes and spectra, and with a cam mark its energy by crank angle."""
    from ...lab.analysis import inspection
    from ...lab.plots.canvas import check_picture
    from ...schemas.config.fleet_file import load_fleet
    from ...schemas.model import load_model

    check_picture(out)
    fleet, saved = load_fleet(config), load_model(model) if model else None
    with progress() as show:
        chosen = inspection.one_recording(recording, manifest, fleet, progress=show, **reading)
        before = (
            inspection.one_recording(baseline, manifest, fleet, progress=show, **reading)
            if baseline
            else None
        )
        show("Drawing", 0)
        lines = inspection.inspect(chosen, at, before, saved, fleet, out)
    print(*lines, f"Plots are in {out}.", sep="\n")
