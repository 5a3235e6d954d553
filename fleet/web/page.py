"""What all of the dashboard's pages share: their frame, and links that keep the user's choices."""

from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from ...storage.tables import is_unwatched
from ..queries.period import data_span, period
from ..queries.quality import failing_destinations
from ..results import Results
from ..times import now, to_zone
from .choice import DEFAULT_PERIOD
from .views import render_template

_PERIOD = ("last", "since", "until", "time_zone")


def render(
    request: Request, template: str, results: Results | None, status: int = 200, **context: Any
) -> Response:
    query, here = {name: value for name, value in request.query_params.items() if value}, request.url.path
    for name in ("since", "until"):  # with their zone, as another page may be in another one
        if results and name in query:
            query[name] = f"{getattr(results, name):%Y-%m-%dT%H:%MZ}"

    def link(path: str, *, filters: bool = False, **changed: Any) -> str:
        """A link within the page, or one with `filters`, keeps all choices. Any other keeps the period."""
        within = filters or (path == here and "name" not in changed)
        kept = (query if within else {name: query.get(name) for name in _PERIOD}) | changed
        return f"{path}?{urlencode({name: value for name, value in kept.items() if value})}".rstrip("?")

    whole_history = here.endswith("/history") and not query.keys() & {"last", "since", "until"}
    data = data_span(results) if results else None
    frame = {
        "link": link,
        "query": query,
        "here": here,
        "user": request.state.user,
        "span": period(results) if results else None,
        "newest": data.end if data else None,
        "past": results.until if results and results.until and results.until < now() else None,
        "whole": whole_history,
        "preset": None
        if whole_history or query.keys() & {"since", "until"}
        else query.get("last", DEFAULT_PERIOD),
        "unwatched": results and is_unwatched(results.folder),
        "destinations": failing_destinations(results).to_dicts() if results else [],
    }
    zone = results.zone if results else to_zone("UTC")
    return HTMLResponse(render_template(template, zone, frame | context), status)
