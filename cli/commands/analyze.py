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
    """Run recordings through the pipeline, into a results folder."""
    from msgspec.structs import replace

    from ...common.parallel import Spread
    from ...lab.analysis import analyze as analysis
    from ...lab.recordings.inputs import open_recordings
    from ...schemas.config.fleet_file import load_fleet

    fleet = load_fleet(config)
    fleet = replace(fleet, storage=replace(fleet.storage, keep_all_features=True))
    with progress() as show, Spread(workers, ray) as spread:
        recordings = open_recordings(inputs, fleet=fleet, progress=show, spread=spread, **reading)
        overview = analysis.analyze(recordings, out, fleet, model, spread, show)
    print(*overview, sep="\n")
    print(f"Results are in {out}. `crankwatch report` makes a page of them.")
