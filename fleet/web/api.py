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
from ..queries.alerts import alert_history, alert_statistics
from ..queries.changes import changes
from ..queries.gaps import coverage
from ..queries.history import history
from ..queries.links import links
from ..queries.quality import disk_use, rejects
from ..queries.sisters import comparisons, sisters
from ..queries.trends import trends
from ..queries.usage import verdict_hours
from ..queries.worklist import worklist
from ..results import Results
from .choice import DEFAULT_PERIOD, chosen

QUESTIONS: dict[str, Callable[[Results], Any]] = {
    "engines": worklist,
    "alerts": alert_history,
    "alert-statistics": alert_statistics,
    "verdicts": verdict_hours,
    "days": trends,
    "sisters": sisters,
    "comparisons": comparisons,
    "history": history,
    "changes": changes,
    "coverage": coverage,
    "rejects": rejects,
    "links": links,
    "disk": lambda results: disk_use(results)._asdict(),
}
_LARGEST_BODY = 64_000
_KEYS_KEPT = 1000


def as_json(value: Any, status: int = 200) -> Response:
    content = value.to_dicts() if isinstance(value, pl.DataFrame) else value
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def ask(request: Request) -> Response:
    question = QUESTIONS.get(request.path_params["question"])
    if question is None:
        raise HTTPException(404, f"the API answers {', '.join(QUESTIONS)}")
    length = None if question is history else DEFAULT_PERIOD
    return as_json(question(chosen(request, length, local=False)))


class _Action(msgspec.Struct, tag_field="action", tag=str.lower, kw_only=True, forbid_unknown_fields=True):
    note: str | None = None
    by: str | None = None
    key: str | None = None  # an action that is sent again with the same key is not done again
    time_zone: str = "UTC"


class Acknowledge(_Action):
    alert: str
    seen: str | None = None


class Shelve(_Action):
    alert: str
    until: str
    seen: str | None = None


class Unshelve(_Action):
    alert: str


class Finding(_Action):
    engine: str
    label: str
    start: str
    end: str
    overrule: bool = True


class Withdraw(_Action):
    finding: str


class Reset(_Action):
    engine: str | None = None
    type: str | None = None
    channel: str | None = None


_DOES: dict[type, Callable[..., Any]] = {
    Acknowledge: actions.acknowledge,
    Shelve: actions.shelve,
    Unshelve: actions.unshelve,
    Finding: actions.record_finding,
    Withdraw: actions.withdraw_finding,
    Reset: actions.reset_baseline,
}


def _do(request: Request, action: _Action) -> str:
    results = Results(request.app.state.folder, time_zone=action.time_zone)
    remark = actions.Remark(action.note, request.state.user.name or action.by)
    own = {name: getattr(action, name) for name in type(action).__annotations__}
    saved = _DOES[type(action)](results, remark=remark, **own)
    return (saved[0] if isinstance(saved, list) else saved).id


async def act(request: Request) -> Response:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LARGEST_BODY:
            raise HTTPException(413, f"an action takes at most {_LARGEST_BODY} bytes")
    try:
        action = msgspec.json.decode(body, type=Acknowledge | Shelve | Unshelve | Finding | Withdraw | Reset)
    except ValueError as error:
        raise InputError(f"not an action: {error}") from None
    done: dict[str, str] = request.app.state.done
    async with request.app.state.acting:
        saved = done.get(action.key or "") or await run_in_threadpool(_do, request, action)
        if action.key:
            done[action.key] = saved
            if len(done) > _KEYS_KEPT:
                del done[next(iter(done))]
    return as_json({"id": saved}, 201)
