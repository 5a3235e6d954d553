"""The dashboard's pages about the whole fleet."""

import polars as pl
from starlette.requests import Request
from starlette.responses import Response

from ..queries.alerts import SENSOR_KINDS, alert_statistics, open_alerts
from ..queries.engines import sites
from ..queries.gaps import coverage
from ..queries.links import links
from ..queries.quality import disk_use, rejects, unknowns
from .choice import PAGE_ROWS, alert_rows, chosen, engine_rows, history_rows, paged, searched
from .page import render
from .views import alert_views, overview, with_trends


def fleet_page(request: Request) -> Response:
    results = chosen(request)
    rows, paging = paged(request, engine_rows(request, results))
    context = overview(results) | {"refused": rejects(results)["messages"].sum(), "sites": sites(results)}
    return render(request, "fleet.html", results, rows=with_trends(results, rows), paging=paging, **context)


def alerts_page(request: Request) -> Response:
    results = chosen(request)
    rows, paging = paged(request, alert_rows(request, results))
    return render(
        request,
        "alerts.html",
        results,
        alerts=alert_views(results, rows),
        paging=paging,
        sites=sites(results),
        open=open_alerts(results).height,
        statistics=alert_statistics(results).to_dicts(),
    )


def history_page(request: Request) -> Response:
    results = chosen(request, length=None)
    rows, paging = paged(request, history_rows(request, results))
    return render(request, "history.html", results, rows=rows.to_dicts(), paging=paging, sites=sites(results))


def data_page(request: Request) -> Response:
    results = chosen(request)
    rows, paging = paged(request, searched(request, rejects(results), "topic", "reason"))
    poor = coverage(results).filter((pl.col("coverage") < 0.999) | (pl.col("impaired") > 0.01))
    sensors = open_alerts(results).filter(pl.col("kind").is_in(SENSOR_KINDS))
    return render(
        request,
        "data.html",
        results,
        rejects=rows.to_dicts(),
        paging=paging,
        sites=sites(results),
        sensors=alert_views(results, sensors.head(PAGE_ROWS)),
        coverage=poor.head(PAGE_ROWS).to_dicts(),
        unknowns=unknowns(results).head(PAGE_ROWS).to_dicts(),
        links=links(results).to_dicts(),
        disk=disk_use(results),
    )
