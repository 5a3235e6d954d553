"""What an address asks for: a period, a site or an engine, and which of their rows."""

import re

import polars as pl
from starlette.requests import Request

from ..queries.alerts import alert_history
from ..queries.engines import check_choice, natural, time_zone_of
from ..queries.history import history
from ..queries.worklist import NEEDS, worklist
from ..results import Results, settings
from .snapshots import narrowed

DEFAULT_PERIOD = "24h"
PAGE_ROWS = 100


def chosen(request: Request, length: str | None = DEFAULT_PERIOD, local: bool = True) -> Results:
    """With `local`, the time zone is the site's unless the address names one."""
    query = {name: value for name, value in request.query_params.items() if value}
    results = Results(
        request.app.state.folder, site=query.get("site"), engine=query.get("name") or query.get("engine")
    )
    check_choice(results)
    zone = query.get("time_zone") or (time_zone_of(results) if local else "UTC")
    results = results.replace(since=query.get("since"), until=query.get("until"), time_zone=zone)
    return narrowed(results, None if results.since else query.get("last", length))


def searched(request: Request, rows: pl.DataFrame, *columns: str | pl.Expr) -> pl.DataFrame:
    """The rows that show the typed phrase or, if none does, all its words. A number must match whole."""
    words = request.query_params.get("q", "").lower().replace("_", " ").split()
    text = (
        pl.concat_str(columns, separator="\n", ignore_nulls=True).str.replace_all("_", " ").str.to_lowercase()
    )

    def shows(words: list[str]) -> pl.Expr:
        before, after = (
            (r"(^|\D)0*" if words[0].isdigit() else ""),
            (r"(\D|$)" if words[-1].isdigit() else ""),
        )
        return text.str.contains(before + pl.escape_regex(" ".join(words)) + after)

    if not words:
        return rows
    phrase = rows.filter(shows(words))
    return phrase if phrase.height else rows.filter(shows([word]) for word in words)


def paged(request: Request, rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    asked, pages = request.query_params.get("page", ""), max(1, -(-rows.height // PAGE_ROWS))
    page = min(max(int(asked[:9]), 1), pages) if re.fullmatch("[0-9]+", asked) else 1
    return rows.slice((page - 1) * PAGE_ROWS, PAGE_ROWS), {"page": page, "pages": pages, "rows": rows.height}


def _with_site(results: Results, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.join(
        settings(results).select("engine", "site"), on="engine", how="left", maintain_order="left"
    )


def engine_rows(request: Request, results: Results) -> pl.DataFrame:
    need, judged = pl.col("need").replace("none", "no action"), ~pl.col("unjudged")
    state, verdict = (
        pl.when(judged | (pl.col(name) != "healthy")).then(name).otherwise(pl.lit("not judged")).alias(name)
        for name in ("state", "verdict")
    )
    rows = searched(request, worklist(results), "engine", "site", "type", need, state, verdict, "reason")
    if wanted := request.query_params.get("need"):
        rows = rows.filter(need=wanted)
    if request.query_params.get("group"):
        # Sites come in the order of their most urgent need.
        rank = pl.col("need").replace_strict(NEEDS, range(len(NEEDS))).min().over("site")
        rows = rows.sort(rank, natural("site"), "site", maintain_order=True, nulls_last=True)
    return rows


def alert_rows(request: Request, results: Results) -> pl.DataFrame:
    status = pl.col("status").replace("open", "new\nopen")
    rows = _with_site(results, alert_history(results))
    return searched(request, rows, "engine", "site", "severity", "kind", "message", status).drop("site")


def history_rows(request: Request, results: Results) -> pl.DataFrame:
    rows = _with_site(results, history(results))
    columns = "engine", "site", "event", "by", "note", "kind", "severity", "message", "label"
    return searched(request, rows, *columns).drop("site")
