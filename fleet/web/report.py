"""One self-contained HTML file, or a CSV sheet, for a period, a site or an engine."""

from pathlib import Path

import polars as pl

from ...common.errors import InputError
from ...common.progress import OnProgress, silent
from ..export import SHEETS, to_csv
from ..queries.alerts import alert_history, alert_statistics
from ..queries.buckets import load
from ..queries.gaps import coverage
from ..queries.history import history
from ..queries.period import period
from ..queries.quality import rejects
from ..queries.records import entry_for
from ..queries.usage import verdict_hours
from ..queries.worklist import worklist
from ..results import Results, settings
from ..times import now
from .charts.timelines import fleet_timeline
from .views import STATIC, View, alert_views, engine_view, overview, render_template, signal_view, with_trends

_DETAILED = 6  # engines that get a page of their own
_LISTED = 40  # rows of the lesser tables


def _detail(results: Results, name: str) -> View:
    engine = results.only(name)
    view = engine_view(engine)
    if results.fleet is not results:  # the report may go to one site's customer
        site = pl.col("site").eq_missing(view["engine"]["site"])
        local = {name, *settings(results.fleet).filter(site)["engine"]}
        for key in ("sisters", "similar"):
            view[key] = [row if row["engine"] in local else row | {"engine": None} for row in view[key]]
    entry = entry_for(engine, view["alert"])
    return view | {"signal": signal_view(engine, entry, view["alert"], modes=results.engine is not None)}


def render_report(results: Results) -> str:
    rows = worklist(results)
    few = pl.col("last_window").is_not_null() & (rows.height <= _DETAILED) | (rows.height == 1)
    urgent = rows.filter(pl.col("need").str.starts_with("visit") | few).head(_DETAILED)
    verdicts = verdict_hours(results).group_by("label", "simulated").agg(pl.sum("hours"), engines=pl.len())
    repairs = history(results).filter(pl.col("event").is_in(["finding", "reset"]), ~pl.col("withdrawn"))
    with results.reading():
        details = [_detail(results, name) for name in urgent["engine"]]
    context = {
        "results": results,
        "span": period(results),
        "made": now(),
        "style": (STATIC / "style.css").read_text("utf-8"),
        "worklist": with_trends(results, rows),
        "charts": [] if rows.height == 1 else fleet_timeline(results),
        "verdicts": verdicts.sort("hours", descending=True).to_dicts(),
        "statistics": alert_statistics(results).to_dicts(),
        "alerts": alert_views(results, alert_history(results).head(_LISTED)),
        "alert_count": alert_history(results).height,
        "repairs": repairs.to_dicts(),
        "coverage": coverage(results).filter(pl.col("coverage") < 0.99).head(_LISTED).to_dicts(),
        "rejects": rejects(results).head(_LISTED).to_dicts(),
        "details": details,
    }
    return render_template("report.html", results.zone, overview(results) | context)


def write_report(
    results: Path | Results, out: Path, *, sheet: str | None = None, progress: OnProgress = silent
) -> None:
    """Write HTML, or one of the sheets if `out` ends in .csv."""
    results = results if isinstance(results, Results) else Results(results)
    as_csv = out.suffix.lower() == ".csv"
    if sheet is not None and (sheet not in SHEETS or not as_csv):
        raise InputError(f"--sheet takes one of {', '.join(SHEETS)}, with an --out file that ends in .csv")
    with results.reading():
        load(results, progress)
        if as_csv:
            content = to_csv(SHEETS[sheet or "engines"](results), results.zone)
        else:
            content = render_report(results).encode()
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(content)
