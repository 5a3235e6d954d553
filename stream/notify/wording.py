"""The title and text of a message to a person, for one alert or for several of one kind."""

from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from ...common.batches import grouped
from ...schemas.tables.alerts import CauseRow
from .outbox import ALL_ENGINES, Notification

_IN_FULL = 5  # alerts in one message. The others are listed by engine.
_ADVICE = {
    "drift": "Compare the vibration with its baseline on the dashboard. Check the engine's mounts, "
    "coupling and valve clearances, and whether it has had work done or the sensor was moved.",
    "fault": "Inspect the part that the alert names. Record what you find on the dashboard.",
    "limit": "Check the engine's mounts, coupling and alignment. Reduce the load if the level keeps rising.",
    "sensor": "Check the sensor, its mounting and cable, and its gateway's settings. Until that is "
    "fixed, a fault of the engine may be missed.",
    "offline": "Check the power and network of the engine's gateway. The engine is not being watched.",
}
_OUTAGE_ADVICE = {
    "cut_off": "Check the site's link and computer. Any alert that it raises waits there until then.",
    "broker": "Check the MQTT broker, and the network to it. No engine is being watched.",
}
_OTHER_ADVICE = "Open the engine's page on the dashboard."


def title_of(notifications: Sequence[Notification]) -> str:
    alerts, sites = [one.alert() for one in notifications], {one.site for one in notifications}
    event, engines = alerts[0]["event"], {alert["engine"] for alert in alerts}
    severity = "critical" if any(alert["severity"] == "critical" for alert in alerts) else "warning"
    state = {"raised": severity, "escalated": f"{severity}, and worse"}.get(event, str(event)).capitalize()
    who = engines.pop() if len(engines) == 1 else f"{len(engines)} engines"
    where = _at(sites.pop()) if len(sites) == 1 else f" at {len(sites)} sites"
    return " ".join(f"{state}: {alerts[0]['kind']} alert on {who}{where}".split())


def text_of(notifications: Sequence[Notification], dashboard_url: str) -> str:
    ordered = sorted(notifications, key=lambda one: one.alert()["severity"] != "critical")
    parts = [_paragraph(one, dashboard_url) for one in ordered[:_IN_FULL]]
    for site, others in grouped(ordered[_IN_FULL:], lambda one: one.site or "").items():
        parts.append(f"Also{_at(site)}: {', '.join(dict.fromkeys(one.alert()['engine'] for one in others))}")
    general = [one for at, one in enumerate(ordered) if at >= _IN_FULL or not one.causes]
    if general and _needs_work(general[0]):
        parts.append(f"What to check: {_general_advice(general[0])}")
    if len(ordered) > _IN_FULL:
        parts.append(f"All alerts: {dashboard_url.rstrip('/')}/alerts")
    return "\n\n".join(parts)


def advice_of(notification: Notification) -> str:
    return " ".join(dict.fromkeys(one.advice for one in notification.causes)) or _general_advice(notification)


def link_of(notification: Notification, dashboard_url: str) -> str:
    alert = notification.alert()
    if alert["kind"] == "test" or alert["engine"] == ALL_ENGINES:  # it has no page
        return dashboard_url
    return f"{dashboard_url.rstrip('/')}/engine?{urlencode({'name': alert['engine'], 'alert': alert['id']})}"


def _paragraph(notification: Notification, dashboard_url: str) -> str:
    alert = notification.alert()
    channel = f", channel {alert['channel']}" if alert["channel"] else ""
    zone = ZoneInfo(notification.time_zone) if notification.time_zone else UTC
    time = f"{datetime.fromisoformat(alert['time']).astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"
    lines = [f"{alert['engine']}{_at(notification.site)}{channel}, {time}", alert["message"]]
    for cause in notification.causes if _needs_work(notification) else ():
        lines += [_cause_line(cause), f"What to check: {cause.advice}"]
    return "\n".join([*lines, link_of(notification, dashboard_url)])


def _cause_line(cause: CauseRow) -> str:
    cylinder = "" if cause.cylinder is None else f"cylinder {cause.cylinder}, "
    label = "Cause" if cause.certain else "Possible cause"
    return f"{label}: {cylinder}{cause.part.replace('_', ' ')}. {cause.evidence}"


def _general_advice(notification: Notification) -> str:
    alert = notification.alert()
    return _OUTAGE_ADVICE.get(alert["cause"]) or _ADVICE.get(alert["kind"], _OTHER_ADVICE)


def _needs_work(notification: Notification) -> bool:
    return notification.alert()["event"] != "cleared"


def _at(site: str | None) -> str:
    return f" at {site}" if site else ""
