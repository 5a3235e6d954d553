import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from crankwatch.schemas.config.monitoring import Notify
from crankwatch.schemas.packing import pack, unpack
from crankwatch.schemas.tables.alerts import AlertRow
from crankwatch.stream.notify import sender as notify
from crankwatch.stream.notify.sender import Notifier, Outbox


@pytest.fixture
def hook(monkeypatch):
    """A webhook that gives the statuses in `answers` and then 200, and answers only while `awake`."""
    monkeypatch.setattr(notify, "FIRST_RETRY_S", 0.01)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.awake.wait()
            status = server.answers.pop(0) if server.answers else 200
            server.seen.append((status, self.headers["Idempotency-Key"], body))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.answers, server.awake = [], [], threading.Event()
    server.notify = Notify((f"http://127.0.0.1:{server.server_port}/s3cret",))
    server.awake.set()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.awake.set()
    server.shutdown()
    server.server_close()


def alert(event="raised", until=None):
    return AlertRow(
        "Süd/1", 1_772_352_000_000_000, "ab", "drift", "change", event, "warning", "<b>", 0, None, until
    )


def until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


def emptied(notifier, outbox):
    until(lambda: notifier.deliver() or not any(outbox.waiting.values()))
    notifier.close()


def test_alerts_are_retried_in_order_under_one_id(hook, caplog):
    caplog.set_level("DEBUG")
    hook.answers, outbox, published = [500, 503], Outbox(), []
    notifier = Notifier(outbox, hook.notify, lambda *message: published.append(message) or len(published) > 1)
    notifier.add([alert(), alert("cleared")])
    assert hook.seen == published == []  # nothing leaves before it is committed
    emptied(notifier, outbox)
    assert [body["event"] for *_, body in hook.seen] == ["raised"] * 3 + ["cleared"]
    assert len({key for _, key, _ in hook.seen}) == 2
    assert all(key == body["event_id"] for _, key, body in hook.seen)
    assert (hook.seen[0][2]["time"], hook.seen[0][2]["engine"]) == ("2026-03-01T08:00:00Z", "Süd/1")
    assert [topic for topic, _ in published] == ["crankwatch/Süd%2F1/alert"] * 3
    assert [json.loads(body) for _, body in published] == [body for *_, body in hook.seen[1:]]
    assert "webhook 1" in caplog.text and "s3cret" not in caplog.text


def test_a_hung_webhook_holds_up_nothing_and_gets_its_alerts_after_a_restart(hook):
    hook.awake.clear()
    outbox, published = Outbox(), []
    notifier = Notifier(outbox, hook.notify, lambda *message: not published.append(message))
    notifier.add([alert(), alert("escalated")])
    until(lambda: notifier.deliver() or not outbox.waiting["mqtt"])
    saved = pack(outbox)
    notifier.close()
    assert (len(published), hook.seen) == (2, []) and b"s3cret" not in saved

    hook.awake.set()
    outbox = unpack(saved, Outbox)
    emptied(Notifier(outbox, hook.notify, lambda *message: not published.append(message)), outbox)
    assert len(published) == 2 and {body["event"] for *_, body in hook.seen} == {"raised", "escalated"}


def test_a_refused_alert_lets_the_next_pass_and_a_shelved_one_stays_quiet(hook):
    hook.answers, outbox = [422], Outbox()
    notifier = Notifier(outbox, hook.notify, lambda *_: True)
    notifier.add([alert(until=5), alert("escalated"), alert("cleared")])
    emptied(notifier, outbox)
    assert [body["event"] for *_, body in hook.seen] == ["escalated", "cleared", "escalated"]


def test_the_outbox_is_bounded():
    outbox = Outbox()
    notifier = Notifier(outbox, Notify(), lambda *_: False)
    notifier.add([alert()] * notify.MAX_WAITING + [alert("cleared")])
    notifier.close()
    assert len(outbox.waiting["mqtt"]) == notify.MAX_WAITING and "cleared" in outbox.waiting["mqtt"][-1].id


def test_a_webhook_must_be_a_web_address():
    with pytest.raises(ValueError, match="webhook 1 must start with http"):
        Notify(("localhost/hook",))
