from pathlib import Path
from typing import Annotated

import typer

from ...schemas.errors import InputError
from ..options import Config, Reading, reads_recordings
from ..progress import progress


@reads_recordings
def inspect(
    recording: Annotated[
        Path, typer.Argument(metavar="RECORDING", help="A recording, or a manifest of one.")
    ],
    reading: Reading,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The picture: .png, .svg or .pdf.")] = Path(
        "inspect.png"
    ),
    at: Annotated[float, typer.Option(metavar="S", min=0, help="Seconds into the recording.")] = 0,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use its centres and give its label.")
    ] = None,
    config: Config = None,
) -> None:
    """Plot a recording's cycles, modes and spectra."""
    from ...lab import plots
    from ...lab.calibration.ivmd import calibrate
    from ...lab.examples import windows_from
    from ...lab.recordings.inputs import open_recordings
    from ...operators.diagnosis.diagnoser import Diagnoser
    from ...schemas.fleet_file import load_fleet
    from ...schemas.model import Decomposition, load_model
    from ...schemas.wording import listing

    plots.check_picture(out)
    fleet, saved = load_fleet(config), load_model(model) if model else None
    with progress() as show:
        first, *others = found = open_recordings([recording], fleet=fleet, progress=show, **reading)
        if any(other.path != first.path for other in others):
            raise InputError(f"{recording} lists several recordings: name one of them, such as {first.path}")
        if others:
            raise InputError(
                f"{recording} has channels {listing(r.channel for r in found)}: choose one with --channel"
            )
        windows = windows_from(first, at, fleet)
        own = saved and saved.features
        settings = own if isinstance(own, Decomposition) else calibrate(windows, show).decomposition
        speed = f"{windows[0].rpm:.0f} rpm" if windows[0].rpm else "no speed"
        title = f"{first.path.name}, channel {first.channel}, from {at:g} s, {speed}"
        if saved:
            d = Diagnoser(saved).diagnose(windows[:1])[0]
            title += f"\n{d.label} ({d.reason or f'{d.confidence:.0%}'}), by model {d.model}"
        plots.plot_recording(windows, settings, title, out)
    print(f"{title}\nPlots are in {out}.")
