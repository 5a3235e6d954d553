import logging
from pathlib import Path
from typing import Annotated

import typer

from ..live import Ray, Workers
from ..model_options import Alpha, ByLevel, Centers, Healthy, Labelled, MethodName, Top, preset
from ..options import Config, Reading, reads_recordings
from ..progress import progress


@reads_recordings
def train(
    inputs: Labelled,
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="The model file to write.")],
    reading: Reading,
    method: Annotated[MethodName, typer.Option(help="The default, or either paper's.")] = "hybrid",
    healthy: Healthy = None,
    all_faults: Annotated[
        bool, typer.Option("--all-faults", help="Confirm that no label means a healthy engine.")
    ] = False,
    top: Top = None,
    by_level: ByLevel = False,
    centers: Centers = None,
    alpha: Alpha = None,
    simulated: Annotated[
        bool, typer.Option("--simulated", help="Mark the model as from simulated data.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**31, help="For the forest or network.")] = 0,
    config: Config = None,
    workers: Workers = 1,
    ray: Ray = None,
) -> None:
    """Calibrate, train and save a model."""
    from ...common.parallel import Parallel
    from ...lab.evaluation.splits import speed_gaps
    from ...lab.training import train as training
    from ...lab.training.cylinder_count import cylinders_of
    from ...lab.training.examples import read_examples
    from ...lab.training.labels import classes_of, no_healthy_label
    from ...lab.training.other_cylinders import cylinder_warning
    from ...schemas.config.fleet_file import load_fleet
    from ...schemas.model import save_model
    from ..model_output import describe

    fleet = load_fleet(config)
    with progress() as show:
        with Parallel(workers, ray) as parallel:
            examples = read_examples(inputs, fleet, show, parallel, **reading)
        cylinders = cylinders_of(examples, fleet, inputs)
        model = training.train(
            examples.windows,
            examples.labels,
            method=method,
            simulated=simulated or examples.simulated,
            healthy_names=healthy or (),
            all_faults=all_faults,
            cylinders=cylinders,
            top=top,
            by_level=by_level,
            decomposition=preset(examples.windows, centers, alpha),
            seed=seed,
            progress=show,
        )
    save_model(model, out)
    log = logging.getLogger(__name__)
    for gap in speed_gaps(examples, healthy or ()):
        log.warning(gap)
    classes = classes_of(examples.labels, healthy or ())
    if method == "hybrid" and (warning := cylinder_warning(examples.windows, classes, cylinders)):
        log.warning(warning)
    if not model.alerting:
        log.warning(no_healthy_label(model, "--healthy LABEL", "--all-faults"))
    print(*describe(model), f"Saved to {out}. `crankwatch evaluate` scores it on other recordings.", sep="\n")
