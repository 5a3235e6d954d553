from ...common.errors import InputError
from ..live import ModelFile, Ray, Results, Workers
from ..options import Config, Inputs, Reading, reads_recordings
from ..progress import progress


@reads_recordings
def analyze(
    inputs: Inputs,
    out: Results,
    reading: Reading,
    model: ModelFile = None,
    config: Config = None,
    workers: Workers = 1,
    ray: Ray = None,
) -> None:
    """Run recordings, or the records that a results folder has saved, through the pipeline."""
    from msgspec.structs import replace

    from ...common.parallel import Parallel
    from ...lab.analysis import analyze as analysis
    from ...lab.recordings.inputs import open_recordings
    from ...lab.recordings.listing import is_results_folder
    from ...schemas.config.fleet_file import load_fleet

    fleet = load_fleet(config)
    fleet = replace(fleet, storage=replace(fleet.storage, keep_all_features=True))
    with progress() as show, Parallel(workers, ray) as parallel:
        if any(map(is_results_folder, inputs)):
            from ...lab.recordings.saved import open_saved

            if inputs[0].resolve() == out.resolve():
                raise InputError(f"the windows of {out} would be counted twice: choose another --out")
            recordings = open_saved(inputs, fleet=fleet, **reading)
        else:
            recordings = open_recordings(inputs, fleet=fleet, progress=show, parallel=parallel, **reading)
        overview = analysis.analyze(recordings, out, fleet, model, parallel, show)
    print(*overview, sep="\n")
    print(f"Results are in {out}. `crankwatch report` makes a page of them.")
