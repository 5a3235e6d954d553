"""One self-contained HTML file, or a CSV sheet, for a period, a site or an engine."""

from pathlib import Path

import polars as pl

from ...common.errors import InputError
from ...common.progress import OnProgress, silent
from ..export import SHEETS, to_csv
from ..queries.alerts import alert_history, alert_statistics
from ..queries.buckets import load
from ..queries.gaps import coverage
from ..queries.quality import rejects
from ..queries.usage import verdict_hours
from ..queries.worklist import worklist
from ..results import Results
from ..times import now
from .timelines import fleet_timeline
from .views import STATIC, alert_records, engine_view, overview, templates, with_trends

_DETAILED = 6  # engines that get a page of their own
_LISTED = 40  # rows of the lesser tables


def render_report(results: Results) -> str:
    rows = worklist(results)
    alone = rows.height == 1
    needy = rows.filter(pl.col("need").str.starts_with("visit") | (rows.height <= _DETAILED)).head(_DETAILED)
    verdicts = verdict_hours(results).group_by("label", "simulated").agg(pl.sum("hours"), engines=pl.len())
    return templates.get_template("report.html").render(
        overview(results),
        results=results,
        made=now(),
        style=(STATIC / "style.css").read_text("utf-8"),
        worklist=with_trends(results, rows),
        charts=[] if alone else fleet_timeline(results),
        verdicts=verdicts.sort("hours", descending=True).to_dicts(),
        statistics=alert_statistics(results).to_dicts(),
        alerts=alert_records(results, alert_history(results).head(_LISTED)),
        alert_count=alert_history(results).height,
        coverage=coverage(results).filter(pl.col("coverage") < 0.99).head(_LISTED).to_dicts(),
        rejects=rejects(results).head(_LISTED).to_dicts(),
        details=[
            engine_view(results, results.only(name), modes=results.engine is not None)
            for name in needy["engine"]
        ],
    )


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
        content = to_csv(SHEETS[sheet or "engines"](results)) if as_csv else render_report(results).encode()
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(content)
