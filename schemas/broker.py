"""How to reach the broker. Passwords are never part of these settings."""

import msgspec


class Broker(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    url: str | None = None  # mqtt://[user@]host[:port], or mqtts:// for TLS
    username: str | None = None
    password_file: str | None = None  # else the environment's CRANKWATCH_MQTT_PASSWORD
    ca_file: str | None = None  # else the system's authorities
    cert_file: str | None = None
    key_file: str | None = None
