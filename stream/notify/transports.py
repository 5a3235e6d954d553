"""The ways to send: to the broker, to a webhook, and through Apprise to email and chat."""

import logging
import re
from collections.abc import Callable, Sequence
from typing import Protocol

import requests

from ...common.errors import InputError
from .outbox import Notification
from .wording import text_of, title_of

TIMEOUT_S = 10.0
_APPRISE_TIMEOUT_S = 60
_UNAVAILABLE = (408, 429, 502, 503, 504)  # these answers say nothing of the alert that was posted

# Both libraries log addresses, which often hold a secret.
logging.getLogger("urllib3").setLevel(logging.ERROR)
logging.getLogger("apprise").propagate = False


class Undelivered(Exception):
    """`refused` means that the receiver may never take this event, though it takes others."""

    def __init__(self, reason: str, *, refused: bool = False) -> None:
        super().__init__(reason)
        self.refused = refused


class Receiver(Protocol):
    def send(self, notifications: Sequence[Notification]) -> None:
        """Send one message, or raise Undelivered. Only a receiver for people is given several events."""


class BrokerReceiver:
    def __init__(self, publish: Callable[[str, bytes], bool]) -> None:
        self._publish = publish

    def send(self, notifications: Sequence[Notification]) -> None:
        if not self._publish(notifications[0].topic, notifications[0].body):
            raise Undelivered("no acknowledgement")


class WebhookReceiver:
    def __init__(self, url: str, headers: dict[str, str], body_of: Callable[[Notification], bytes]) -> None:
        self._url, self._headers, self._body_of = url, headers, body_of

    def send(self, notifications: Sequence[Notification]) -> None:
        [notification] = notifications
        headers = {"Content-Type": "application/json", "Idempotency-Key": notification.id, **self._headers}
        body = self._body_of(notification)
        try:
            with requests.post(
                self._url, body, headers=headers, timeout=TIMEOUT_S, allow_redirects=False, stream=True
            ) as reply:
                status = reply.status_code
        except requests.exceptions.SSLError:
            raise Undelivered("TLS failed: this computer may not trust its certificate") from None
        except requests.Timeout:
            raise Undelivered(f"no answer within {TIMEOUT_S:g} s") from None
        except requests.ConnectionError:
            raise Undelivered("no connection") from None
        if not 200 <= status < 300:
            hint = ", a redirect: put the final address in the fleet file" if 300 <= status < 400 else ""
            raise Undelivered(f"it answered {status}{hint}", refused=status not in _UNAVAILABLE)


class AppriseReceiver:
    def __init__(self, url: str, dashboard_url: str) -> None:
        import apprise  # it is slow to load, and many fleets don't need it

        service = apprise.Apprise.instantiate(url)
        if service is None:
            raise InputError(
                "`url` is not a whole Apprise address, such as mailtos://USER:PASSWORD@HOST?to=ADDRESS. "
                "For a plain post, use `webhook`"
            )
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # a service may refuse a long message
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        self._apprise, self._dashboard_url = apprise.Apprise(service), dashboard_url
        self._secrets = re.findall(r"[\w%-]{8,}", url.partition("://")[2])

    def send(self, notifications: Sequence[Notification]) -> None:
        text, title = text_of(notifications, self._dashboard_url), title_of(notifications)
        kind = _apprise_type(notifications)
        with self._apprise.notify(text, title, kind, "text", timeout=_APPRISE_TIMEOUT_S) as result:
            if result:
                return
            reason = next((entry.message for entry in result.logs()), "it was not sent")
        for secret in self._secrets:
            reason = reason.replace(secret, "…")
        raise Undelivered(reason, refused=True)  # Apprise doesn't tell a refusal from an outage


def _apprise_type(notifications: Sequence[Notification]) -> str:
    """Services show it as a colour or a priority."""
    alerts = [one.alert() for one in notifications]
    if alerts[0]["event"] not in ("raised", "escalated"):
        return "success" if alerts[0]["event"] == "cleared" else "info"
    return "failure" if any(alert["severity"] == "critical" for alert in alerts) else "warning"
