import hashlib
import json
import ssl
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.config.notify import Notify
from crankwatch.schemas.packing import pack, unpack
from crankwatch.stream.notify import overflow, sender
from crankwatch.stream.notify.outbox import Outbox, notification_of
from tests.support.notifying import T_US, Notifying, alert
from tests.support.receivers import webhook


def taken(hook, field="event"):
    return [json.loads(post.body)[field] for post in hook.posts if post.status == 200]


def test_alerts_are_retried_in_order_under_one_id(hook, caplog):
    caplog.set_level("DEBUG")
    answers = [500, 503]
    hook.answer = lambda _: answers.pop(0) if answers else 200
    with Notifying(hook.toml) as notifying:
        notifying.notifier.add([alert(), alert("cleared")])
        assert hook.posts == notifying.published == []  # nothing leaves before it is committed
        notifying.send()
    bodies = [json.loads(post.body) for post in hook.posts]
    assert [body["event"] for body in bodies] == ["raised"] * 3 + ["cleared"]
    assert [post.headers["Idempotency-Key"] for post in hook.posts] == [body["event_id"] for body in bodies]
    assert bodies[0] == {
        "format": 1, "event_id": f"id-Süd/1-raised-{T_US}", "engine": "Süd/1", "time": "2026-03-01T08:00:00Z",
        "id": "id-Süd/1", "kind": "drift", "cause": "change", "event": "raised", "severity": "warning",
        "message": "Level <b>+6 dB", "since": "1970-01-01T00:00:00Z", "channel": None, "until": None,
        "baseline": None,
    }  # fmt: skip
    assert notifying.published == [("crankwatch/Süd%2F1/alert", post.body) for post in hook.posts[2:]]
    assert [(row.destination, row.failing, row.reason, row.waiting) for row in notifying.reports] == [
        ("webhook 1", True, "it answered 500", 2),
        ("webhook 1", False, None, 1),
    ]
    assert "webhook 1" in caplog.text and "s3cret" not in caplog.text


def test_a_hung_webhook_holds_up_nothing_and_gets_its_alerts_after_a_restart(hook):
    hook.awake.clear()
    with Notifying(hook.toml) as first:
        first.send(alert(), alert("escalated"), until=lambda: not first.outbox.waiting["mqtt"])
        saved = pack(first.outbox)
    assert (len(first.published), hook.posts) == (2, []) and b"s3cret" not in saved
    hook.awake.set()
    with Notifying(hook.toml, unpack(saved, Outbox)) as second:
        second.send()
    assert second.published == [] and set(taken(hook)) == {"raised", "escalated"}


def test_an_outbox_of_format_1_is_delivered(hook):
    letter = {"id": "a", "topic": "crankwatch/g/alert", "body": notification_of(alert(), Fleet()).body}
    saved = {"waiting": {"mqtt": [letter], hashlib.sha256(hook.url.encode()).hexdigest()[:16]: [letter]}}
    with Notifying(hook.toml, unpack(pack(saved), Outbox)) as notifying:
        notifying.send()
    assert (
        [post.body for post in hook.posts]
        == [payload for _, payload in notifying.published]
        == [letter["body"]]
    )


@pytest.mark.parametrize("status", [302, 400, 403, 404, 500, 503, None])
def test_alerts_that_are_never_taken_hold_up_no_other(hook, monkeypatch, status):
    monkeypatch.setattr(sender, "FIRST_RETRY_S", 300)
    monkeypatch.setattr(sender, "LAST_RETRY_S", 300)
    hook.answer = lambda body: status if b"bad" in body else 200
    with Notifying(hook.toml) as notifying:
        bad = [alert(engine=f"bad-{number}") for number in range(5)]
        notifying.send(*bad, alert(engine="a"), until=lambda: taken(hook))
        notifying.send(alert(engine="b"), until=lambda: len(taken(hook)) == 2)
    assert taken(hook, "engine") == ["a", "b"]
    assert [row.failing for row in notifying.reports] == [True]


def test_a_refused_event_lets_the_next_of_its_alert_pass_and_is_dropped_after_a_day(hook, monkeypatch):
    hook.answer = lambda body: 422 if b"raised" in body else 200
    with Notifying(hook.toml) as notifying:
        notifying.send(alert(), alert("cleared"), until=lambda: taken(hook))
        monkeypatch.setattr(sender, "REFUSED_FOR_S", 0)
        tries = len(hook.posts) + 3
        notifying.send(until=lambda: len(hook.posts) >= tries)  # it is kept, as this could be an outage
        notifying.send(alert("cleared", "other"))
    assert taken(hook) == ["cleared", "cleared"]
    assert [row.failing for row in notifying.reports] == [True, False]


@settings(max_examples=15)
@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=8), st.lists(st.booleans(), max_size=12))
def test_through_any_outages_each_engine_s_events_arrive_once_and_in_order(engines, answers):
    received = []

    def publish(_, payload):
        is_up = answers.pop() if answers else True
        received.extend([json.loads(payload)] * is_up)
        return is_up

    with Notifying("", publish=publish) as notifying:
        notifying.send(*(alert(engine=name, id=str(number)) for number, name in enumerate(engines)))
    assert sorted(
        ((body["engine"], int(body["id"])) for body in received), key=lambda pair: pair[0]
    ) == sorted((name, number) for number, name in enumerate(engines))


def test_an_update_goes_only_to_the_broker_and_a_shelved_alert_nowhere(hook):
    with Notifying(hook.toml) as notifying:
        notifying.send(alert(until=5), alert("updated"), alert("acknowledged"))
    assert taken(hook) == ["acknowledged"]
    assert [json.loads(payload)["event"] for _, payload in notifying.published] == ["updated", "acknowledged"]


def test_the_system_s_authorities_are_trusted_and_no_others(certificate, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate)
    with webhook(tls) as hook:
        with Notifying(f'notify.webhooks = ["{hook.url}"]') as wary:
            wary.send(alert(), until=lambda: wary.reports)
        assert "certificate" in wary.reports[0].reason and hook.posts == []
        monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
        monkeypatch.setenv("SSL_CERT_FILE", certificate[0])  # OpenSSL's way to move the system's list
        with Notifying(f'notify.webhooks = ["{hook.url}"]') as trusting:
            trusting.send(alert())
        assert taken(hook) == ["raised"]


@pytest.mark.parametrize(("limit", "kept"), [(11, "grave slight"), (9, "grave"), (1, "")])
def test_a_long_outage_drops_only_what_is_out_of_date(monkeypatch, limit, kept):
    monkeypatch.setattr(overflow, "MAX_WAITING", limit)
    is_up, received = False, []

    def publish(_, payload):
        received.extend([json.loads(payload)] * is_up)
        return is_up

    needed = [alert(), alert("escalated", severity="critical"), alert("cleared", "told")]
    needed += [alert(engine=name) for name in "abc"]
    updates = [alert("updated", time=T_US + step) for step in range(1, 30)]
    over = {
        name: [alert(event, name, severity=severity) for event in ("raised", "cleared")]
        for name, severity in [("grave", "critical"), ("slight", "warning")]
    }
    with Notifying("", publish=publish) as notifying:
        notifying.send(*needed, *over["grave"], until=lambda: notifying.reports)
        notifying.send(*over["slight"], *updates, until=lambda: True)
        assert len(notifying.outbox.waiting["mqtt"]) == max(limit, 7)
        time.sleep(0.05)  # a try that has begun is not called back
        is_up = True
        notifying.send()
    expected = [*needed, updates[-1], *(row for name in kept.split() for row in over[name])]
    assert sorted(body["event_id"] for body in received) == sorted(
        notification_of(row, Fleet()).id for row in expected
    )


def test_a_webhook_must_be_a_web_address():
    with pytest.raises(ValueError, match="webhook 1 must start with http"):
        Notify(("localhost/hook",))
