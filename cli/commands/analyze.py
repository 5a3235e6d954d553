from ..live import ModelFile, Results
from ..options import Config, Inputs, Reading, reads_recordings
from ..progress import progress


@reads_recordings
def analyze(
    inputs: Inputs, out: Results, reading: Reading, model: ModelFile = None, config: Config = None
) -> None:
    """Run recordings through the pipeline, into a results folder."""
    from msgspec.structs import replace

    from ...lab import analysis
    from ...lab.recordings.inputs import open_recordings
    from ...schemas.fleet_file import load_fleet
    from ..tally import Tally

    fleet, tally = load_fleet(config), Tally()
    fleet = replace(fleet, storage=replace(fleet.storage, keep_all_features=True))
    with progress() as show:
        recordings = open_recordings(inputs, fleet=fleet, progress=show, **reading)
        analysis.analyze(recordings, out, fleet, model, show, tally.add)
    print(
        *tally.lines(recordings), f"Results are in {out}. `crankwatch report` makes a page of them.", sep="\n"
    )
