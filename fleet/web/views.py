"""What the templates are given. The report and the dashboard share it."""

from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import jinja2
import polars as pl

from ...common.errors import InputError
from ...schemas.model import is_fault
from ..queries import records
from ..queries.alerts import alert_history
from ..queries.buckets import bucket_step, engine_trends
from ..queries.changes import changes, fleet_changes
from ..queries.engines import engines
from ..queries.evidence import causes, cylinders, events_near, shifts
from ..queries.history import history
from ..queries.links import links
from ..queries.period import period
from ..queries.similar import similar_findings
from ..queries.sisters import comparisons
from ..queries.usage import verdict_hours
from ..queries.worklist import NEEDS, worklist
from ..results import Results, listings
from . import formats
from .charts import chart, signals, svg
from .charts.timelines import PERCENT, engine_timeline, time_line

View = dict[str, Any]
STATIC = Path(__file__).with_name("static")
_SISTERS_SHOWN, _LOG_SHOWN, _ALERTS_SHOWN, _SIMILAR_SHOWN = 8, 8, 20, 3

templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(formats.FILTERS, to_json=chart.to_json)
templates.tests.update(fault=is_fault)
templates.globals.update(svg=svg, Axis=chart.Axis)


def render_template(name: str, zone: ZoneInfo, context: View) -> str:
    """Write a template, with its times in `zone`."""
    formats.ZONE.set(zone)
    return templates.get_template(name).render(context, zone=zone.key)


def with_trends(results: Results, rows: pl.DataFrame) -> list[View]:
    """Rows of the worklist, each with the SVG paths of its health over the period."""
    x, step = chart.time_axis(period(results)), bucket_step(results)
    shown = engine_trends(results).filter(pl.col("engine").is_in(rows["engine"].implode()))
    paths = {}
    for (name,), own in shown.with_columns(pl.col("health_min") * 100).group_by("engine"):
        line = time_line("", own, "health_min", step)
        paths[name] = svg.paths(x, PERCENT, line.xs, line.ys)
    return [row | {"trend": paths.get(row["engine"])} for row in rows.to_dicts()]


def overview(results: Results) -> View:
    rows = worklist(results)
    state = pl.when(pl.col("unjudged"), state="healthy").then(pl.lit("not judged")).otherwise("state")
    states = rows.drop_nulls("state").group_by(state=state).len()
    return {
        "engines": rows.height,
        "needs": {need: (rows["need"] == need).sum() for need in NEEDS},
        "states": states.sort("len", "state", descending=True).rows(),
        "running_hours": rows["running_hours"].sum(),
        "fleet_changes": fleet_changes(results).to_dicts(),
        "links": links(results).filter(pl.col("state") != "connected").to_dicts(),
        "simulated": rows["simulated"].any(),
        "simulated_engines": rows["simulated_signal"].sum(),
    }


def alert_views(results: Results, alerts: pl.DataFrame) -> list[View]:
    """Alerts with their site and causes, and whether they rest on a model trained on simulation."""
    known = engines(results).select("engine", "site", "simulated")
    rows = alerts.join(known, on="engine", how="left", maintain_order="left")
    rows = rows.with_columns(pl.col("simulated") & pl.col("message").str.contains(r"\bmodel\b"))
    found = causes(results).join(alerts, left_on="alert", right_on="id", how="semi", maintain_order="left")
    by_alert = found.rows_by_key(["engine", "alert"], named=True)
    return [row | {"causes": by_alert.get((row["engine"], row["id"]), [])} for row in rows.to_dicts()]


def _sisters(engine: Results) -> list[View]:
    """In the measure that sets the engine apart most: itself, and the sisters that differ most."""
    main = pl.col("stands_out") | pl.col("measure").is_in(["acceleration", "velocity"])
    own = comparisons(engine).filter(main).sort("stands_out", descending=True, maintain_order=True).head(1)
    others = comparisons(engine.fleet).join(
        own, on=["type", "channel", "measure"], how="semi", nulls_equal=True, maintain_order="left"
    )
    shown = pl.concat([own, others.filter(~engine.chosen).head(_SISTERS_SHOWN)])
    return shown.sort("level_db", descending=True).to_dicts()


def standing(engine: Results) -> View:
    """The engine's row of the worklist."""
    rows = worklist(engine)
    if rows.is_empty():
        raise InputError(f"{engine.engine!r} was first heard after this period: choose a later one")
    return rows.row(0, named=True)


def leading_alert(engine: Results, alert_id: str | None = None) -> View | None:
    """The alert that was asked for, or else the most urgent one that has evidence in the signal."""
    alerts = alert_history(engine)
    asked = alerts.filter(pl.col("id").eq_missing(alert_id))
    others = alerts.filter(pl.col("status") != "cleared", pl.col("kind") != "offline")
    others = others.sort(pl.col("kind") == "sensor", maintain_order=True)
    return next(pl.concat([asked, others]).iter_rows(named=True), None)


def cylinder_names(engine: Results) -> list[str]:
    return next(iter(listings(engine)["cylinders"].to_list()), [])


def engine_view(engine: Results, alert_id: str | None = None) -> View:
    alert, alerts = leading_alert(engine, alert_id), alert_history(engine)
    with engine.reading():
        moved = shifts(engine, alert).to_dicts() if alert else []
    everything = history(engine.from_start.only(engine.engine))
    return {
        "engine": standing(engine),
        "alerts": alert_views(engine, alerts.head(_ALERTS_SHOWN)),
        "alert_count": alerts.height,
        "alert": alert,
        "shifts": moved,
        "causes": causes(engine).filter(alert=alert["id"]).to_dicts() if alert else [],
        "similar": similar_findings(engine, alert).head(_SIMILAR_SHOWN).to_dicts() if alert else [],
        "timeline": engine_timeline(engine),
        "verdicts": verdict_hours(engine).to_dicts(),
        "cylinders": cylinders(engine).to_dicts(),
        "is_remote": not links(engine).is_empty(),
        "cylinder_names": dict(enumerate(cylinder_names(engine), 1)),
        "sisters": _sisters(engine),
        "changes": changes(engine).to_dicts(),
        "log": everything.drop_nulls("id").head(_LOG_SHOWN).to_dicts(),
    }


def signal_view(engine: Results, entry: records.Entry | None, alert: View | None, modes: bool) -> View | None:
    """The charts of a saved record. None if there is none that can be drawn."""
    record = records.read(engine, entry)
    if entry is None or record is None:
        return None
    learned = alert["baseline"] if alert and alert["channel"] == record.channel else None
    baseline = records.read(engine, records.baseline_for(engine, entry, learned))
    firing = next(
        (dict(zip(*row, strict=False)) for row in listings(engine)["cylinders", "firing_deg"].rows()), {}
    )
    events = events_near(engine, record.channel, record.start).to_dicts()
    events = [
        row | {"angle": signals.as_drawn(record, row["angle"])} if row["cylinder"] else row for row in events
    ]
    return {
        "record": record,
        "baseline": baseline,
        "events": events,
        "angles": signals.angle_charts(record, baseline, firing, events),
        "spectra": signals.spectrum_charts(record, baseline, len(firing)),
        "waveform": signals.waveform_chart(record),
        "modes": signals.mode_charts(record, baseline) if modes else [],
    }
