"""The report and the CSV sheets, of the rows that a page shows."""

import re
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from ..export import SHEETS, to_csv
from ..queries.period import period
from ..results import Results
from .choice import DEFAULT_PERIOD, alert_rows, chosen, engine_rows, history_rows
from .report import render_report

_FILTERED = {"engines": engine_rows, "alerts": alert_rows, "history": history_rows}


def _download(results: Results, what: str, content: bytes | str, kind: str) -> Response:
    subject = re.sub(r"[^\w-]+", "-", results.engine or results.site or "fleet").strip("-")[:60]
    name = f"crankwatch-{subject}-{period(results).end.astimezone(results.zone):%Y-%m-%d}-{what}"
    plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    disposition = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"
    return Response(content, headers={"Content-Disposition": disposition}, media_type=kind)


def report_file(request: Request) -> Response:
    results = chosen(request)
    return _download(results, "report.html", render_report(results), "text/html")


def sheet_file(request: Request) -> Response:
    sheet = request.path_params["sheet"]
    if sheet not in SHEETS:
        raise HTTPException(404, f"the sheets are {', '.join(SHEETS)}")
    results = chosen(request, None if sheet == "history" else DEFAULT_PERIOD)
    rows = _FILTERED[sheet](request, results) if sheet in _FILTERED else SHEETS[sheet](results)
    return _download(results, f"{sheet}.csv", to_csv(rows, results.zone), "text/csv")
