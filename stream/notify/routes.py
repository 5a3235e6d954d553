"""Which alerts go to which receiver, from the fleet file's `[notify]`."""

import hashlib
import os
import re
import ssl
import time
from collections.abc import Callable
from operator import attrgetter
from typing import get_args
from urllib.parse import quote

import msgspec

from ...common.error_text import at, suggestion
from ...common.errors import InputError
from ...schemas.config.fleet_file import Engine, Fleet
from ...schemas.config.notify import Destination, NotifiedEvent, require_web_address
from ...schemas.tables.alerts import AlertRow, CauseRow
from .outbox import Notification, notification_of
from .template import BodyTemplate
from .transports import AppriseReceiver, BrokerReceiver, Receiver, WebhookReceiver

_VARIABLE = re.compile(r"\$\{(\w+)\}(?=(@?))")
_HEADER = re.compile(r"[\w-]+:([!-~][ -~]*)?", re.ASCII)
_as_json = attrgetter("body")


class Route(msgspec.Struct):
    key: str  # in the outbox
    name: str
    receiver: Receiver
    wants: Callable[[AlertRow, str | None], bool]  # given an alert and its engine's site
    group_s: float = 0  # above 0, alerts that come together share a message


def broker_route(publish: Callable[[str, bytes], bool]) -> Route:
    return Route("mqtt", "the broker", BrokerReceiver(publish), lambda alert, _: not _is_shelved(alert))


def routes_of(fleet: Fleet) -> list[Route]:
    """Raises InputError for a destination that can never work. Nothing is sent."""
    _trust_system_authorities()
    routes = []
    for number, url in enumerate(dict.fromkeys(fleet.notify.webhooks), 1):
        receiver = WebhookReceiver(url, {}, _as_json)
        routes.append(Route(_hash(url), f"webhook {number}", receiver, _plain_webhook_wants))
    for destination in fleet.notify.destinations:
        with at(f"destination {destination.name!r}"):
            routes.append(_route(destination, fleet))
    return routes


def example_notification() -> Notification:
    now_us, message = time.time_ns() // 1000, "This is a test of Crankwatch. No engine has a fault."
    alert = AlertRow("test-engine", now_us, "test", "test", "test", "raised", "warning", message, now_us)
    cause = CauseRow(alert.engine, alert.id, now_us, "1", "combustion", False, "An example.", "Nothing.")
    return notification_of(alert, Fleet(engines={alert.engine: Engine(site="test-site")}), [cause])


def _route(destination: Destination, fleet: Fleet) -> Route:
    known = {*fleet.sites, *(engine.site for engine in fleet.engines.values() if engine.site)}
    for site in set(destination.sites) - known:
        raise InputError(f"no engine has the site {site!r}: {suggestion(site, sorted(known))}")

    def wants(alert: AlertRow, site: str | None) -> bool:
        return (
            alert.event in destination.events
            and (alert.until is None or alert.event not in ("raised", "cleared"))
            and (not destination.sites or site in destination.sites)
            and (not destination.kinds or alert.kind in destination.kinds)
            and destination.severity in ("warning", alert.severity)
        )

    key, name, notify = _hash(destination.name), destination.name, fleet.notify
    if destination.url is not None:
        receiver = AppriseReceiver(_with_variables(destination.url), notify.dashboard_url)
        return Route(key, name, receiver, wants, notify.group_s)
    return Route(key, name, _webhook(destination, notify.dashboard_url), wants)


def _webhook(destination: Destination, dashboard_url: str) -> WebhookReceiver:
    url = _with_variables(destination.webhook or "")
    try:
        require_web_address(url, "`webhook`")
    except ValueError as error:
        raise InputError(str(error)) from None
    headers = {name.title(): _with_variables(value).strip() for name, value in destination.headers.items()}
    for name, value in headers.items():
        if not _HEADER.fullmatch(f"{name}:{value}"):
            raise InputError(f"the header {name!r} must be one line of ASCII text")
    if destination.body is None:
        return WebhookReceiver(url, headers, _as_json)
    template = BodyTemplate(destination.body, headers.get("Content-Type", "application/json"), dashboard_url)
    example = example_notification()
    for notification in (example, msgspec.structs.replace(example, site=None, causes=())):
        template.render(notification)
    return WebhookReceiver(url, headers, template.render)


def _with_variables(text: str) -> str:
    def value_of(match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1], "").strip()):
            raise InputError(f"the environment variable {match[1]} is not set")
        return quote(value, safe="") if match[2] else value  # a password stands before the @ of an address

    return _VARIABLE.sub(value_of, text)


def _trust_system_authorities() -> None:
    """`requests`, which Apprise uses too, would otherwise trust only the list that comes with it."""
    paths = ssl.get_default_verify_paths()
    if authorities := paths.cafile or paths.capath:
        os.environ.setdefault("REQUESTS_CA_BUNDLE", authorities)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _is_shelved(alert: AlertRow) -> bool:
    return alert.until is not None and alert.event == "raised"


def _plain_webhook_wants(alert: AlertRow, _: str | None) -> bool:
    return alert.event in get_args(NotifiedEvent) and not _is_shelved(alert)
