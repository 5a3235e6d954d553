"""Where the broker is, and how we prove who we are."""

import os
import ssl
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ...common.errors import InputError
from ...schemas.broker import Broker

PASSWORD_VARIABLE = "CRANKWATCH_MQTT_PASSWORD"
_PORTS = {"mqtt": 1883, "tcp": 1883, "mqtts": 8883, "ssl": 8883}


class Address(NamedTuple):
    host: str
    port: int
    tls: bool
    username: str | None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def address_of(broker: Broker) -> Address:
    """No error here repeats the URL, which could hold a password."""
    if not broker.url:
        raise InputError(
            "no broker: give --broker mqtt://HOST:PORT, or `url` under [broker] in the fleet file"
        )
    try:
        url = urlsplit(broker.url if "://" in broker.url else f"mqtt://{broker.url}")
        port = url.port or _PORTS[url.scheme]
    except (ValueError, KeyError):
        url = port = None
    if (
        not url
        or not port
        or not url.hostname
        or url.scheme not in _PORTS
        or "@" in url.path + url.query + url.fragment
    ):
        raise InputError("the broker's URL must look like mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")
    if url.password is not None:
        raise InputError(f"other users can see a password in a URL: put it in {PASSWORD_VARIABLE}")
    tls = _PORTS[url.scheme] == _PORTS["mqtts"]
    if (broker.ca_file or broker.cert_file) and not tls:
        raise InputError("certificates are set, but the broker's URL is not encrypted: use mqtts://")
    return Address(url.hostname, port, tls, unquote(url.username) if url.username else broker.username)


def tls_context(broker: Broker) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
        if broker.cert_file:
            context.load_cert_chain(broker.cert_file, broker.key_file)
    except OSError as error:
        files = ", ".join(filter(None, (broker.ca_file, broker.cert_file, broker.key_file)))
        raise InputError(f"can't load the TLS files ({files}): {error.strerror}") from None
    return context


def password_of(broker: Broker) -> bytes | None:
    if broker.password_file:
        return Path(broker.password_file).read_bytes().rstrip(b"\r\n")
    return os.fsencode(os.environ[PASSWORD_VARIABLE]) if PASSWORD_VARIABLE in os.environ else None
