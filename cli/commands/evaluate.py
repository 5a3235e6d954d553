from pathlib import Path
from typing import Annotated, Literal

import typer

from ...common.errors import InputError
from ..model_options import ByLevel, Healthy, Json, Labelled, MethodName, Top
from ..options import Config, Reading, reads_recordings
from ..progress import progress


@reads_recordings
def evaluate(
    inputs: Labelled,
    reading: Reading,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="The model to score.")] = None,
    split: Annotated[
        Literal["recording", "engine", "speed", "time", "paper"] | None,
        typer.Option(help="Train and score on each side of this split. With no --model: recording."),
    ] = None,
    method: Annotated[
        MethodName | None, typer.Option(help="To train for a split: hybrid, or the model's.")
    ] = None,
    reference: Annotated[
        bool,
        typer.Option("--reference", help="Give the model a third of each healthy test recording, unscored."),
    ] = False,
    healthy: Healthy = None,
    top: Top = None,
    by_level: ByLevel = False,
    json: Json = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write a page.")
    ] = None,
    config: Config = None,
) -> None:
    """Score a model on labelled recordings, or a method on a split of them."""
    import msgspec

    from ...lab.evaluation.evaluate import evaluate_model, evaluate_split
    from ...lab.evaluation.render import as_html, as_text
    from ...lab.training.cylinder_count import cylinders_of
    from ...lab.training.examples import read_examples
    from ...schemas.config.fleet_file import load_fleet
    from ...schemas.model import load_model

    if model and not split and (method or top or by_level):
        raise InputError("a saved model is scored as it is: to train with other settings, add --split")
    saved = load_model(model) if model else None
    fleet = load_fleet(config)
    with progress() as show:
        examples = read_examples(inputs, fleet, show, **reading)
        if saved and not split:
            evaluation = evaluate_model(
                examples, saved, show, reference=reference, healthy_names=healthy or ()
            )
        else:
            method = method or (saved.method if saved else "hybrid")
            evaluation = evaluate_split(
                examples,
                split or "recording",
                method,
                show,
                reference=reference,
                healthy_names=healthy or (),
                cylinders=cylinders_of(examples, fleet, inputs),
                top=top,
                by_level=by_level,
            )
    if html:
        html.parent.mkdir(parents=True, exist_ok=True)
        html.write_text(as_html(evaluation), encoding="utf-8")
    print(msgspec.json.format(msgspec.json.encode(evaluation)).decode() if json else as_text(evaluation))
