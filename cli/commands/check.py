from pathlib import Path
from typing import Annotated

import typer

from ...common.errors import InputError
from ..live import BrokerUrl, with_broker
from ..options import Config, Reading, reads_recordings
from ..progress import progress


@reads_recordings
def check(
    reading: Reading,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[INPUT...]", help="Recordings to check, in place of a broker."),
    ] = None,
    broker: BrokerUrl = None,
    config: Config = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, metavar="S", help="How long to listen.")] = 5,
    topic: Annotated[
        list[str] | None, typer.Option(metavar="FILTER", help="Listen only here, and not to every topic.")
    ] = None,
) -> None:
    """Show what arrives at a broker, or how recordings are read, and what is wrong with it."""
    from ...schemas.config.fleet_file import load_fleet
    from ..check_output import show_recordings, show_survey

    fleet = with_broker(load_fleet(config), broker)
    if inputs and broker:
        raise InputError("give recordings or --broker, not both")
    if inputs:
        from ...lab.analysis.recording_check import check_recording
        from ...lab.recordings.inputs import open_recordings

        with progress() as show:
            recordings = open_recordings(inputs, fleet=fleet, progress=show, **reading)
            checks = [check_recording(recording, fleet) for recording in recordings]
        return show_recordings(checks)
    if config:
        counts = f"{len(fleet.engines)} engines, {len(fleet.types)} types, {len(fleet.mappings)} mappings"
        print(f"{config} is in order: {counts}.")
    if not fleet.broker.url:
        if config:
            return None
        raise InputError("give recordings, --broker URL or --config FILE to check")

    from ...lab.analysis.broker_check import Survey
    from ...stream.mqtt.connection import listen

    survey = Survey(fleet)
    print(f"Listening for {seconds:g} s.", flush=True)
    survey.hear(listen(fleet.broker, topic or ["#"], seconds))
    show_survey(survey)
    if not survey.engines:
        raise InputError(
            f"no message that can be analysed came in {seconds:g} s. For bursts, raise --seconds"
        )
    return None
