"""A webhook and a mail server on loopback, which keep what they are sent."""

import email
import email.policy
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.controller import Controller

from crankwatch.stream.mqtt.embedded_broker import free_port


@contextmanager
def webhook(tls=None):
    """`answer(body)` gives the status, or None to hang up. It answers only while `awake` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.awake.wait()
            status = server.answer(body)
            server.posts.append(SimpleNamespace(status=status, headers=self.headers, body=body))
            if status:
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.posts, server.answer, server.awake = [], lambda _: 200, threading.Event()
    server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}/s3cret-path"
    server.awake.set()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.awake.set()
        server.shutdown()
        server.server_close()


@contextmanager
def mail_server(port=None, **options):
    """Its `mails` have `to`, `subject`, `text` and `html`."""

    class Handler:
        async def handle_DATA(self, _server, _session, envelope):
            mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
            text, html = (part and part.get_content() for part in map(mail.get_body, (["plain"], ["html"])))
            text = text.replace("\r\n", "\n")
            server.mails.append(
                SimpleNamespace(to=envelope.rcpt_tos, subject=mail["Subject"], text=text, html=html)
            )
            return "250 OK"

    server = Controller(Handler(), "127.0.0.1", port or free_port(), server_hostname="test", **options)
    server.mails, server.url = [], f"mailto://127.0.0.1:{server.port}?from=crankwatch@example.org"
    server.start()
    try:
        yield server
    finally:
        server.stop()
