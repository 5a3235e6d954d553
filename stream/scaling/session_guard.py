"""Keeps a copy of a results folder, such as a restored backup, from taking the live one's messages."""

import socket
import time
from pathlib import Path

from paho.mqtt.enums import MQTTErrorCode

from ...common.errors import InputError
from ...storage.state_files import STATE
from ..mqtt.connection import connect
from ..shard import Shard

HOME = "home"  # the file that says where the folder last ran
_CONTEST_S = 3  # a live worker takes its session back well within this


def refuse_copy(shard: Shard) -> None:
    """If the folder last ran elsewhere, hold its session, acknowledge nothing, and see who wants it."""
    home, here = shard.results / STATE / HOME, place_of(shard.results)
    if home.exists() and home.read_bytes() == here:
        return
    client, deadline = connect(shard.fleet.broker, session=shard.session), time.monotonic() + _CONTEST_S
    while time.monotonic() < deadline:
        if client.loop(0.1) != MQTTErrorCode.MQTT_ERR_SUCCESS:
            raise InputError(
                f"{shard.results} is a copy of a folder that is running on this broker, and would take its "
                "messages: stop the other first, or try the copy on another broker"
            )
    client.disconnect()
    home.write_bytes(here)


def place_of(results: Path) -> bytes:
    return socket.gethostname().encode() + b":" + bytes(results.resolve())
