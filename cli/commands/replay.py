from typing import Annotated

import typer

from ...common.errors import InputError
from ..live import BrokerUrl, with_broker
from ..options import Config, Inputs, Reading, reads_recordings
from ..progress import progress


@reads_recordings
def replay(
    inputs: Inputs,
    reading: Reading,
    broker: BrokerUrl = None,
    speed: Annotated[
        float, typer.Option(min=0, metavar="X", help="Times real time; 0 is as fast as possible.")
    ] = 1.0,
    config: Config = None,
) -> None:
    """Publish recordings to a broker, as their sensors would have."""
    from ...lab.recordings.inputs import open_recordings
    from ...lab.recordings.parts import in_time_order
    from ...schemas.config.fleet_file import load_fleet
    from ...stream.logs import log_to_stderr
    from ...stream.publisher import publish

    log_to_stderr()
    fleet = with_broker(load_fleet(config), broker)
    with progress() as show:
        recordings = open_recordings(inputs, fleet=fleet, progress=show, **reading)
        rejected = publish(in_time_order(recordings, 0.1, "Publishing", show), fleet.broker, speed)
    if rejected:
        reason = rejected.most_common(1)[0][0]
        raise InputError(
            f"the worker rejected {rejected.total():,} of the messages, mostly because: {reason}"
        )
    print(f"Published {sum(recording.duration_s for recording in recordings):,.1f} s of signal.")
