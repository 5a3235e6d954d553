import json as jsonlib
from pathlib import Path
from typing import Annotated

import typer

from ..model_options import Json
from ..options import Config, Inputs, Reading, reads_recordings
from ..progress import progress


@reads_recordings
def calibrate(
    inputs: Inputs,
    reading: Reading,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the plots: .png, .svg or .pdf.")
    ] = None,
    json: Json = False,
    config: Config = None,
) -> None:
    """Find IVMD's modes, centres and α for these recordings. `train` does this by itself."""
    from ...lab.calibration import ivmd
    from ...lab.recordings.inputs import open_recordings
    from ...lab.training.examples import usable_windows
    from ...schemas.config.fleet_file import load_fleet
    from ..model_output import describe_decomposition

    if out:
        from ...lab.plots.canvas import check_picture

        check_picture(out)
    fleet = load_fleet(config)
    with progress() as show:
        windows = usable_windows(open_recordings(inputs, fleet=fleet, progress=show, **reading), fleet, show)
        calibration = ivmd.calibrate(windows, show)
        found = calibration.decomposition
        effects = {"ivmd": ivmd.effect(windows, found), "vmd": ivmd.effect(windows, ivmd.plain(found))}
        if out:
            from ...lab.plots.calibration import plot_calibration

            plot_calibration(calibration, windows[len(windows) // 2], out)
    if json:
        facts = {
            "rate_hz": found.rate_hz,
            "modes": len(found.centers_hz),
            "centers_hz": found.centers_hz,
            "alpha": found.alpha,
        }
        print(jsonlib.dumps(facts | {name: effect._asdict() for name, effect in effects.items()}, indent=2))
        return
    print(describe_decomposition(found))
    for name, effect in zip(("IVMD", "VMD from 0 Hz"), effects.values(), strict=True):
        print(
            f"{name + ':':<15}{effect.iterations:4.0f} iterations, aliasing ratio {effect.aliasing_ratio:.2f}"
        )
    print(f"Plots are in {out}." if out else "Add --out calibration.png for plots.")
