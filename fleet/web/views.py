"""What the templates are given. The report and the dashboard share it."""

from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from ...common.errors import InputError
from ..queries.alerts import alert_history
from ..queries.compare import changes, fleet_changes, sisters
from ..queries.evidence import Record, cylinders, evidence
from ..queries.summaries import span
from ..queries.worklist import NEEDS, worklist
from ..results import Results
from ..times import to_us
from . import charts, formats, waveforms
from .timelines import engine_timeline

STATIC = Path(__file__).with_name("static")
_SISTERS_SHOWN = 8

templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(formats.FILTERS)
templates.globals.update(path=charts.path, Axis=charts.Axis)


def with_trends(results: Results, rows: pl.DataFrame) -> list[Record]:
    """Rows of the worklist, with each health trend as an SVG path."""
    whole = span(results.fleet)
    records = rows.with_columns(pl.col("trend_times").list.eval(pl.element().dt.epoch("us"))).to_dicts()
    for row in records:
        if whole and row["trend"]:
            x = charts.Axis(to_us(whole.start), to_us(whole.end) + 1, [])
            row["trend"] = charts.path(x, charts.HEALTH_AXIS, row["trend_times"], row["trend"])
    return records


def overview(results: Results) -> dict[str, Any]:
    rows = worklist(results)
    return {
        "span": span(results),
        "engines": rows.height,
        "needs": {need: (rows["need"] == need).sum() for need in NEEDS},
        "states": rows["state"].drop_nulls().value_counts().sort("count", "state", descending=True).rows(),
        "running_hours": rows["running_hours"].sum(),
        "fleet_changes": fleet_changes(results).to_dicts(),
        "simulated": rows["simulated"].any(),
    }


def alert_records(results: Results, alerts: pl.DataFrame) -> list[Record]:
    """Alerts with their site, and whether they repeat the verdict of a model trained on simulation."""
    engines = worklist(results).select("engine", "site", "simulated")
    rows = alerts.join(engines, on="engine", how="left", maintain_order="left")
    return rows.with_columns(pl.col("simulated") & pl.col("message").str.contains(r"\bmodel\b")).to_dicts()


def _sisters(engine: Results) -> list[Record]:
    """On the channel where the engine differs most: itself, and those of its sisters that differ most."""
    own = sisters(engine).head(1)
    others = sisters(engine.fleet).join(
        own, on=["type", "channel"], how="semi", nulls_equal=True, maintain_order="left"
    )
    others = others.filter(~engine.chosen).head(_SISTERS_SHOWN)
    return pl.concat([own, others]).sort("level_db", descending=True).to_dicts()


def engine_view(
    results: Results, engine: Results, *, alert_id: str | None = None, modes: bool = False
) -> dict[str, Any]:
    """An engine's standing in `results`, with charts of `engine`, which may be an earlier period."""
    rows = worklist(results).filter(engine.chosen)
    if rows.is_empty():
        raise InputError(f"{engine.engine!r} was first heard after this period: choose a later one")
    alerts = alert_records(results, alert_history(results).filter(engine.chosen).head(20))
    telling = [
        a for a in alerts if a["id"] == alert_id or (a["status"] != "cleared" and a["kind"] != "offline")
    ]
    telling.sort(key=lambda alert: (alert["id"] != alert_id, alert["kind"] != "drift"))  # drift has shifts
    found = evidence(engine, telling[0] if telling else None)
    moment = "At the alert" if found.waveform and found.waveform["alert"] else "Latest"
    named = waveforms.drawable({moment: found.waveform, "Baseline": found.baseline})
    with results.reading():
        actions = (
            results.history("actions").filter(engine.chosen).sort("time", descending=True).head(20).collect()
        )
    return {
        "engine": rows.row(0, named=True),
        "alerts": alerts,
        "timeline": engine_timeline(engine),
        "evidence": found,
        "signals": waveforms.signal_charts(named),
        "spectrum": waveforms.spectrum_chart(named) if named else None,
        "modes": waveforms.mode_charts(named) if modes else [],
        "cylinders": cylinders(engine).to_dicts(),
        "sisters": _sisters(engine),
        "changes": changes(engine).to_dicts(),
        "actions": actions.to_dicts(),
    }
