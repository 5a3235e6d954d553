"""The dashboard's pages about one engine."""

from datetime import datetime, timedelta
from typing import Any

import polars as pl
from starlette.requests import Request
from starlette.responses import Response

from ...common.errors import InputError
from ..queries import records
from ..queries.history import history
from ..queries.latest import channels
from ..results import Results
from ..times import DAY, MINUTE, ceil, now, to_time
from .charts.signals import waterfall_chart
from .charts.trends import measures, trend_charts
from .choice import DEFAULT_PERIOD, chosen, history_rows, paged
from .page import render
from .views import engine_view, leading_alert, signal_view, standing

_CYCLES_LISTED = 50  # of the routine single cycles, which come every few minutes


def _engine(request: Request, length: str | None = DEFAULT_PERIOD) -> Results:
    if not request.query_params.get("name"):
        raise InputError("name the engine: /engine?name=ENGINE")
    return chosen(request, length)


def _finding_start(engine: Results) -> datetime:
    """A day ago, but after the last repair, finding or alert, so that a new finding overrules none."""
    rows = history(engine.everything.only(engine.engine)).filter(~pl.col("withdrawn"))
    ended = (
        pl.when(event="finding").then("end").when(pl.col("event").is_in(["reset", "cleared"])).then("time")
    )
    times = rows.select(ended).to_series().drop_nulls()
    return ceil(max([now() - DAY, *times.filter(times < now())]), timedelta(seconds=1))


def _render(request: Request, template: str, engine: Results, **context: Any) -> Response:
    row = standing(engine)
    last_run = row["last_window"] and f"{ceil(row['last_window'], MINUTE):%Y-%m-%dT%H:%MZ}"
    frame = {
        "engine": row,
        "last_run": last_run,
        "channels": channels(engine)["channel"].to_list(),
        "finding_start": _finding_start(engine),
    }
    return render(request, template, engine, **frame | context)


def overview_page(request: Request) -> Response:
    engine = _engine(request)
    return _render(
        request, "engine.html", engine, view=engine_view(engine, request.query_params.get("alert"))
    )


def trends_page(request: Request) -> Response:
    engine, query = _engine(request), request.query_params
    known = measures(engine)
    first = next((f"{table}/{names[-1]}" for table, names in known.items()), "broadband/velocity")
    table, _, measure = (query.get("measure") or first).partition("/")
    charts = trend_charts(engine, table, measure, query.get("against") == "load")
    return _render(
        request, "trends.html", engine, measures=known, measure=f"{table}/{measure}", charts=charts
    )


def _listed(engine: Results, entry: records.Entry) -> list[records.Entry]:
    saved = records.catalogue(engine).filter(channel=entry["channel"])
    routine = saved.filter(role="sample").reverse()
    routine = routine.gather_every(1 + routine.height // _CYCLES_LISTED)
    listed = [*pl.concat([routine, saved.filter(pl.col("role") != "sample").reverse()]).to_dicts(), entry]
    return sorted({each["start"]: each for each in listed}.values(), key=lambda each: each["start"])[::-1]


def signal_page(request: Request) -> Response:
    engine, query = _engine(request), request.query_params
    alert, channel, entry = leading_alert(engine, query.get("alert")), query.get("channel"), None
    with engine.reading():
        if channel and query.get("record"):
            entry = records.entry_at(engine, channel, to_time(query["record"]))
        if entry is None:
            entry = records.entry_for(engine, alert, channel)
        else:
            alert = None
        view = signal_view(engine, entry, alert, modes=True)
        in_orders = query.get("waterfall") == "orders"
        waterfall = waterfall_chart(engine, view["record"], in_orders) if view else None
    listed = _listed(engine, entry) if entry else []
    return _render(request, "signal.html", engine, view=view, entry=entry, listed=listed, waterfall=waterfall)


def history_page(request: Request) -> Response:
    engine = _engine(request, length=None)
    rows, paging = paged(request, history_rows(request, engine))
    # The heading needs only the engine's last day, however long its history is.
    recent = engine if engine.since else chosen(request)
    return _render(request, "engine_history.html", recent, rows=rows.to_dicts(), paging=paging, sites=())
