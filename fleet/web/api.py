"""The JSON API: the answers that the pages show, and the actions that their buttons take."""

from collections.abc import Callable
from typing import Any

import msgspec
import polars as pl
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from ...common.errors import InputError
from .. import actions
from ..export import SHEETS
from ..queries.alerts import alert_history, alert_statistics
from ..queries.compare import changes, sisters
from ..queries.engines import check_choice
from ..queries.gaps import coverage
from ..queries.quality import disk_use, rejects
from ..queries.summaries import last
from ..queries.usage import verdict_hours
from ..results import Results

QUESTIONS: dict[str, Callable[[Results], Any]] = {
    "engines": SHEETS["engines"],
    "alerts": alert_history,
    "alert-statistics": alert_statistics,
    "verdicts": verdict_hours,
    "days": SHEETS["days"],
    "sisters": sisters,
    "changes": changes,
    "coverage": coverage,
    "rejects": rejects,
    "disk": lambda results: disk_use(results)._asdict(),
}
DEFAULT_PERIOD = "24h"
_LARGEST_BODY = 64_000


def chosen(request: Request) -> Results:
    """The period, site and engine that the address asks for."""
    query = {name: value for name, value in request.query_params.items() if value}
    results = Results(
        request.app.state.folder,
        since=query.get("since"),
        until=query.get("until"),
        site=query.get("site"),
        engine=query.get("engine"),
    )
    check_choice(results)
    return results if results.since else last(results, query.get("last", DEFAULT_PERIOD))


def as_json(value: Any, status: int = 200) -> Response:
    content = value.to_dicts() if isinstance(value, pl.DataFrame) else value
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def ask(request: Request) -> Response:
    question = QUESTIONS.get(request.path_params["question"])
    if question is None:
        raise HTTPException(404, f"the API answers {', '.join(QUESTIONS)}")
    return as_json(question(chosen(request)))


class _Action(msgspec.Struct, tag_field="action", tag=str.lower, kw_only=True, forbid_unknown_fields=True):
    note: str | None = None


class Acknowledge(_Action):
    alert: str


class Shelve(_Action):
    alert: str
    until: str


class Unshelve(_Action):
    alert: str


class Finding(_Action):
    engine: str
    label: str
    start: str
    end: str


class Reset(_Action):
    engine: str


_DOES: dict[type, Callable[..., Any]] = {
    Acknowledge: actions.acknowledge,
    Shelve: actions.shelve,
    Unshelve: actions.unshelve,
    Finding: actions.record_finding,
    Reset: actions.reset_baseline,
}


async def act(request: Request) -> Response:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LARGEST_BODY:
            raise HTTPException(413, f"an action takes at most {_LARGEST_BODY} bytes")
    try:
        action = msgspec.json.decode(body, type=Acknowledge | Shelve | Unshelve | Finding | Reset)
    except ValueError as error:
        raise InputError(f"not an action: {error}") from None
    results = Results(request.app.state.folder)
    row = await run_in_threadpool(_DOES[type(action)], results, **msgspec.structs.asdict(action))
    return as_json({"id": row.id}, 201)
