"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="Recordings, manifests, or folders with a subfolder per label."),
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="The fleet file.")]

Reading = dict[str, Any]  # keyword arguments for open_recordings


def _option(kind: Any, flag: str, metavar: str, text: str) -> Any:
    option = typer.Option(flag, metavar=metavar, help=text, show_default=False)
    return Annotated[kind | None, option]


_READING = {
    "rpm": _option(float, "--rpm", "N", "Engine speed of recordings that state none."),
    "rate_hz": _option(float, "--rate", "HZ", "Sample rate of recordings that state none."),
    "channel": _option(list[str], "--channel", "NAME", "Channel to read. Repeat it, or use * for any text."),
    "unit": _option(str, "--unit", "UNIT", "Unit of recordings that state none: m/s2 (the default), g, mg."),
    "scale": _option(float, "--scale", "X", "Factor from the stored numbers to that unit."),
    "engine": _option(str, "--engine", "NAME", "Engine of recordings that name none. Else each is its own."),
    "window_s": _option(float, "--window", "S", "Length of windows where there is no speed."),
    "tacho": _option(str, "--tacho", "NAME", "Channel with tachometer pulses, or with the speed in rpm."),
    "cam": _option(str, "--cam", "NAME", "Channel with a cam mark, to go with --tacho."),
    "crank": _option(Path, "--crank", "FILE", "Capture of crank and cam edges."),
    "pulses": _option(int, "--pulses", "N", "Pulses or teeth in one turn, missing ones included."),
    "rpm_range": _option(tuple[float, float], "--rpm-range", "LOW HIGH", "Estimate the speed within these."),
}


def reads_recordings(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter `reading` by every option for reading recordings."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        reading = {name: given.pop(f"reading_{name}") for name in _READING}
        command(**given, reading=reading)

    signature = inspect.signature(command, eval_str=True)
    parameters = [own for own in signature.parameters.values() if own.name != "reading"] + [
        inspect.Parameter(f"reading_{name}", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _READING.items()
    ]
    vars(run)["__signature__"] = signature.replace(parameters=parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
