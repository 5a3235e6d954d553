"""A webhook's body from the user's template. Values are escaped for its content type, so they stay text."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import quote_plus

import jinja2
from markupsafe import Markup, escape

from ...common.errors import InputError
from .outbox import Notification
from .wording import advice_of, link_of, text_of, title_of

_ESCAPES: dict[str, Callable[[str], str]] = {
    "json": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "xml": escape,
    "html": escape,
    "urlencoded": quote_plus,
}


class BodyTemplate:
    def __init__(self, source: str, content_type: str, dashboard_url: str) -> None:
        kind = next((kind for kind in _ESCAPES if kind in content_type.lower()), "text")
        self._is_json, self._dashboard_url = kind == "json", dashboard_url
        finalize = partial(_escaped, _ESCAPES.get(kind, str))
        environment = jinja2.Environment(undefined=jinja2.StrictUndefined, finalize=finalize)
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"line {error.lineno} of `body`: {error.message}") from None

    def render(self, notification: Notification) -> bytes:
        try:
            body = self._template.render(self._values(notification))
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            raise InputError(f"`body` can't be filled in: {error}") from None
        try:
            if self._is_json:
                json.loads(body)
        except ValueError as error:
            raise InputError(
                f'`body` is not JSON ({error}): put text in quotes, as in "{{{{ engine }}}}", '
                "or set another Content-Type in `headers`"
            ) from None
        return body.encode()

    def _values(self, notification: Notification) -> dict[str, Any]:
        shown = ("cylinder", "part", "certain", "evidence", "advice")
        return notification.alert() | {
            "site": notification.site,
            "causes": [{name: getattr(cause, name) for name in shown} for cause in notification.causes],
            "title": title_of([notification]),
            "text": text_of([notification], self._dashboard_url),
            "advice": advice_of(notification),
            "link": link_of(notification, self._dashboard_url),
        }


def _escaped(escape_text: Callable[[str], str], value: Any) -> str:
    if isinstance(value, Markup):  # the `tojson` filter has escaped it
        return value
    return "" if value is None else escape_text(json.dumps(value) if isinstance(value, bool) else str(value))
