"""The dashboard's pages."""

from typing import Any
from urllib.parse import urlencode

import polars as pl
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from ...common.errors import InputError
from ..export import SHEETS, to_csv
from ..queries.alerts import alert_history, alert_statistics, open_alerts
from ..queries.engines import require_engine, sites
from ..queries.gaps import coverage
from ..queries.quality import disk_use, rejects, unknowns
from ..queries.summaries import span
from ..queries.worklist import worklist
from ..results import MINUTE, Results
from ..times import to_length
from .api import DEFAULT_PERIOD, chosen
from .report import render_report
from .views import alert_records, engine_view, overview, templates, with_trends

PAGE_ROWS = 100


def render(request: Request, template: str, status: int = 200, **context: Any) -> Response:
    query = dict(request.query_params)

    def link(path: str, **changed: Any) -> str:
        """A link within the page keeps all its choices. One to another page keeps the period."""
        period = {name: query.get(name) for name in ("last", "since", "until")}
        kept = (query if path == request.url.path and "name" not in changed else period) | changed
        return f"{path}?{urlencode({name: value for name, value in kept.items() if value})}".rstrip("?")

    period = None if query.get("since") else query.get("last") or DEFAULT_PERIOD
    page = templates.get_template(template)
    return HTMLResponse(
        page.render(context, link=link, query=query, here=request.url.path, period=period), status
    )


def _paged(request: Request, rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    asked, pages = request.query_params.get("page", ""), max(1, -(-rows.height // PAGE_ROWS))
    page = min(max(int(asked[:9]), 1), pages) if asked.isdecimal() else 1
    return rows.slice((page - 1) * PAGE_ROWS, PAGE_ROWS), {"page": page, "pages": pages, "rows": rows.height}


def _searched(request: Request, rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    text = (
        pl.concat_str(columns, separator=" ", ignore_nulls=True).str.replace_all("_", " ").str.to_lowercase()
    )
    words = request.query_params.get("q", "").lower().replace("_", " ").split()
    return rows.filter(text.str.contains(word, literal=True) for word in words) if words else rows


def fleet_page(request: Request) -> Response:
    results = chosen(request)
    rows = _searched(request, worklist(results), "engine", "site", "type", "state", "verdict", "reason")
    if need := request.query_params.get("need"):
        rows = rows.filter(need=need)
    if request.query_params.get("group"):
        # Sites come in the order of their neediest engines.
        rows = rows.with_row_index().sort(pl.min("index").over("site"), "index")
    rows, paging = _paged(request, rows)
    context = overview(results) | {"refused": rejects(results)["messages"].sum(), "sites": sites(results)}
    return render(request, "fleet.html", rows=with_trends(results, rows), paging=paging, **context)


def engine_page(request: Request) -> Response:
    name = request.query_params.get("name")
    if not name:
        raise InputError("name the engine: /engine?name=ENGINE")
    results, query = chosen(request), request.query_params
    require_engine(results, name)
    engine = results.only(name)
    if span(engine) is None and not query.get("since"):  # draw the last time that it did run
        whole = span(Results(results.folder, until=results.until, engine=name))
        if whole:
            since = whole.end - to_length(query.get("last") or DEFAULT_PERIOD)
            engine = Results(results.folder, since=since, until=whole.end + MINUTE, engine=name)
    view = engine_view(results, engine, alert_id=query.get("alert"), modes=True)
    return render(request, "engine.html", view=view, span=span(engine))


def alerts_page(request: Request) -> Response:
    results = chosen(request)
    rows, paging = _paged(
        request, _searched(request, alert_history(results), "engine", "kind", "message", "status")
    )
    return render(
        request,
        "alerts.html",
        span=span(results),
        alerts=alert_records(results, rows),
        paging=paging,
        open=open_alerts(results).height,
        statistics=alert_statistics(results).to_dicts(),
    )


def data_page(request: Request) -> Response:
    results = chosen(request)
    rows, paging = _paged(request, _searched(request, rejects(results), "topic", "reason"))
    poor = coverage(results).filter((pl.col("coverage") < 0.999) | (pl.col("impaired") > 0.01))
    sensors = open_alerts(results).filter(pl.col("kind").is_in(["sensor", "offline"]))
    return render(
        request,
        "data.html",
        span=span(results),
        rejects=rows.to_dicts(),
        paging=paging,
        sensors=alert_records(results, sensors.head(PAGE_ROWS)),
        coverage=poor.head(PAGE_ROWS).to_dicts(),
        unknowns=unknowns(results).head(PAGE_ROWS).to_dicts(),
        disk=disk_use(results),
    )


def _download(content: bytes | str, kind: str, name: str) -> Response:
    return Response(
        content, headers={"Content-Disposition": f'attachment; filename="{name}"'}, media_type=kind
    )


def report_file(request: Request) -> Response:
    return _download(render_report(chosen(request)), "text/html", "crankwatch-report.html")


def engines_file(request: Request) -> Response:
    return _download(to_csv(SHEETS["engines"](chosen(request))), "text/csv", "crankwatch-engines.csv")
