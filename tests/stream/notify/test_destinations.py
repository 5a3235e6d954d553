import json
import ssl
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest
from aiosmtpd.smtp import AuthResult

from crankwatch.common.errors import InputError
from crankwatch.schemas.tables.alerts import CauseRow
from crankwatch.stream.mqtt.embedded_broker import free_port
from crankwatch.stream.notify import overflow
from tests.support.notifying import T_US, Notifying, alert
from tests.support.receivers import mail_server

FLEET = """
engines."Süd/1".site = "Harbour"
engines.q1.site = "Quarry"
time_zones.Harbour = "Europe/Berlin"
notify.group_s = 0.02
notify.dashboard_url = "https://engines.example.org/"
"""
ODD_NAME = """a "b" <c> & d\\=é"""


def destination(name="crew", **keys):
    lines = (f"{key} = {value if key == 'headers' else json.dumps(value)}" for key, value in keys.items())
    return f'\n[[notify.destinations]]\nname = "{name}"\n' + "\n".join(lines)


def mail_to(smtp, name="crew", **keys):
    return destination(name, url=f"{smtp.url}&to={name}@example.org", **keys)


def test_an_email_has_the_site_the_engine_the_cause_what_to_check_and_a_link(smtp):
    cause = CauseRow(
        "Süd/1", "id-Süd/1", T_US, "A3", "exhaust_valve", False, "It closes late.", "Set its gap."
    )
    with Notifying(FLEET + mail_to(smtp)) as notifying:
        notifying.send(alert(kind="fault", severity="critical", channel="head"), cause)
    [mail] = smtp.mails
    assert (mail.to, mail.subject) == (["crew@example.org"], "Critical: fault alert on Süd/1 at Harbour")
    assert mail.text.splitlines() == [
        "Süd/1 at Harbour, channel head, 2026-03-01 09:00:00 CET",
        "Level <b>+6 dB",
        "Possible cause: cylinder A3, exhaust valve. It closes late.",
        "What to check: Set its gap.",
        "https://engines.example.org/engine?name=S%C3%BCd%2F1&alert=id-S%C3%BCd%2F1",
    ]
    assert "<b>" not in (mail.html or "")


def test_fifty_engines_that_go_offline_make_one_message_and_bury_no_fault(smtp):
    offline = [alert(engine=f"g{number}", kind="offline") for number in range(50)]
    with Notifying(FLEET + mail_to(smtp)) as notifying:
        notifying.send(*offline[:20], alert(kind="fault"), *offline[20:])
    assert [mail.subject for mail in smtp.mails] == [
        "Warning: offline alert on 50 engines",
        "Warning: fault alert on Süd/1 at Harbour",
    ]
    text = smtp.mails[0].text
    assert {row.engine for row in offline} <= set(text.replace(",", " ").split())
    assert text.count("What to check: Check the power and network") == 1


def test_alerts_of_several_workers_share_a_message_even_across_a_restart(smtp, tmp_path):
    fleet = FLEET + mail_to(smtp)
    for engine in ("a", "b"):
        with Notifying(fleet, relay_folder=tmp_path, is_first=False) as other:
            other.send(alert(engine=engine))
    Notifying(fleet, relay_folder=tmp_path).notifier.close()
    assert smtp.mails == []
    with Notifying(fleet, relay_folder=tmp_path) as first:
        first.send(alert(engine="c"))
    assert [mail.subject for mail in smtp.mails] == ["Warning: drift alert on 3 engines"]
    assert list(tmp_path.rglob("*.event")) == []


def test_of_too_many_relayed_alerts_the_last_of_each_cause_is_sent(smtp, tmp_path, monkeypatch):
    monkeypatch.setattr(overflow, "MAX_WAITING", 1)
    fleet = FLEET + mail_to(smtp, events=["raised"])
    with Notifying(fleet, relay_folder=tmp_path, is_first=False) as other:
        for row in [alert(engine="a"), *(alert(id=name, message=name) for name in ("over", "open"))]:
            other.send(row)
    with Notifying(fleet, relay_folder=tmp_path) as first:
        first.send(until=lambda: not list(tmp_path.rglob("*.event")))
    (mail,) = smtp.mails
    assert mail.subject.startswith("Warning: drift alert on 2 engines")
    assert "alert=open" in mail.text and "alert=over" not in mail.text


def test_an_alert_that_comes_and_goes_ends_as_it_last_was(smtp):
    with Notifying(FLEET + mail_to(smtp)) as notifying:
        notifying.send(alert(), alert("cleared"), alert(id="again"))
    assert [mail.subject.split(":")[0] for mail in smtp.mails] == ["Warning", "Cleared", "Warning"]
    assert "What to check" not in smtp.mails[1].text


def test_routes_by_site_kind_severity_and_event(smtp):
    routes = [
        mail_to(smtp, "quarry", sites=["Quarry"]),
        mail_to(smtp, "electrician", kinds=["sensor"], events=["raised"]),
        mail_to(smtp, "pager", severity="critical"),
    ]
    quiet = [alert(event, "q1", severity="critical") for event in ("updated", "acknowledged", "shelved")]
    quiet += [alert(event, "q1", until=T_US) for event in ("raised", "cleared")]
    sensor = [alert(event, kind="sensor", id="s") for event in ("raised", "cleared")]
    with Notifying(FLEET + "".join(routes)) as notifying:
        notifying.send(*quiet, *sensor, alert(engine="q1", id="b"), alert("escalated", severity="critical"))
    assert sorted((mail.to[0].split("@")[0], mail.subject) for mail in smtp.mails) == [
        ("electrician", "Warning: sensor alert on Süd/1 at Harbour"),
        ("pager", "Critical, and worse: drift alert on Süd/1 at Harbour"),
        ("quarry", "Warning: drift alert on q1 at Quarry"),
    ]


def test_who_was_told_of_a_critical_alert_is_told_of_its_end(hook):
    with Notifying(FLEET + destination(webhook=hook.url, severity="critical")) as notifying:
        notifying.send(alert(), alert("escalated", severity="critical"), alert("updated"), alert("cleared"))
    assert [json.loads(post.body)["event"] for post in hook.posts] == ["escalated", "cleared"]
    assert notifying.outbox.critical == set()


def test_a_mail_server_that_is_down_is_reported_and_gets_one_message_when_it_is_back():
    port = free_port()
    url = f"mailto://127.0.0.1:{port}?from=a@example.org&to=b@example.org"
    with Notifying(FLEET + destination(url=url)) as notifying:
        notifying.send(alert(), alert(engine="q1"), until=lambda: notifying.reports)
        with mail_server(port) as smtp:
            notifying.send()
    assert [mail.subject for mail in smtp.mails] == ["Warning: drift alert on 2 engines at 2 sites"]
    assert [(row.destination, row.failing, row.waiting) for row in notifying.reports] == [
        ("crew", True, 2),
        ("crew", False, 0),
    ]


def test_a_password_from_the_environment_logs_in_over_tls(certificate, monkeypatch):
    tls, password = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), "p@ss/w:rd?#&%41"
    tls.load_cert_chain(*certificate)
    monkeypatch.setenv("SSL_CERT_FILE", certificate[0])
    monkeypatch.setenv("MAIL_PASSWORD", password)

    def log_in(*arguments):
        return AuthResult(success=arguments[-1].password.decode() == password, handled=False)

    with mail_server(tls_context=tls, authenticator=log_in, auth_required=True) as smtp:
        url = f"mailtos://watch:${{MAIL_PASSWORD}}@127.0.0.1:{smtp.port}?from=a@example.org&to=b@example.org"
        with Notifying(FLEET + destination(url=url)) as notifying:
            notifying.send(alert(), until=lambda: smtp.mails or notifying.reports)
    assert len(smtp.mails) == 1


@pytest.mark.parametrize(
    ("content_type", "body", "read"),
    [
        ("application/json", '{"asset": "{{ engine }}"}', lambda body: json.loads(body)["asset"]),
        ("application/json", '{"asset": {{ engine | tojson }}}', lambda body: json.loads(body)["asset"]),
        ("text/xml", '<order asset="{{ engine }}"/>', lambda body: ElementTree.fromstring(body).get("asset")),
        ("application/x-www-form-urlencoded", "a={{ engine }}&b=1", lambda body: parse_qs(body)["a"][0]),
        ("text/plain", "{{ engine }}", str),
    ],
)
def test_a_name_stays_text_in_a_templated_body(hook, monkeypatch, content_type, body, read):
    monkeypatch.setenv("TOKEN", "abc")
    headers = f'{{ content-type = "{content_type}", Authorization = "Bearer ${{TOKEN}}" }}'
    with Notifying(FLEET + destination(webhook=hook.url, headers=headers, body=body)) as notifying:
        notifying.send(alert(engine=ODD_NAME, id="a"))
    [post] = hook.posts
    assert read(post.body.decode()) == ODD_NAME
    assert (post.headers["Authorization"], post.headers["Content-Type"]) == ("Bearer abc", content_type)


HOOK = "http://127.0.0.1:1/"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "either `url`"),
        ({"url": "nothing://s3cret"}, "not a whole Apprise address"),
        ({"url": "mailto://a:${UNSET_NAME}@127.0.0.1"}, "UNSET_NAME is not set"),
        ({"webhook": "127.0.0.1/s3cret"}, "must start with http"),
        ({"webhook": HOOK, "sites": ["Harbor"]}, "did you mean 'Harbour'"),
        ({"webhook": HOOK, "kinds": ["ofline"]}, "did you mean 'offline'"),
        ({"webhook": HOOK, "headers": '{ A = "s3cret\\nB: c" }'}, "one line"),
        ({"webhook": HOOK, "body": '"{{ engin }}"'}, "'engin' is undefined"),
        ({"webhook": HOOK, "body": '"{{ causes[0].part }}"'}, "can't be filled in"),
        ({"webhook": HOOK, "body": '{"a": {{ engine }}}'}, "put text in quotes"),
        ({"webhook": HOOK, "body": "{{ engine "}, "line 1 of `body`"),
    ],
)
def test_a_destination_that_can_never_work_is_refused_at_the_start(keys, cause):
    with pytest.raises(InputError, match=cause) as error:
        Notifying(FLEET + destination(**keys))
    assert "s3cret" not in str(error.value)


def test_the_command_sends_a_test_and_names_what_failed(crankwatch, hook, smtp, tmp_path):
    hook.answer = lambda _: 301
    (tmp_path / "fleet.toml").write_text(FLEET + mail_to(smtp) + destination("orders", webhook=hook.url))
    done = crankwatch("notify", "--config", tmp_path / "fleet.toml", fails=True)
    assert done.stdout.startswith("crew: sent\norders: failed: it answered 301, a redirect")
    assert "This is a test" in smtp.mails[0].text
