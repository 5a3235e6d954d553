"""Finds the engines that no shard subscribes to yet, without reading a large fleet's every message."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode

from ...schemas import limits
from ...schemas.config.fleet_file import Fleet
from ...schemas.mapping.decoder import Decoder
from ...schemas.signals import SECOND, Frame
from ...storage.state_files import STATE, load, save
from ..mqtt.connection import BrokerError, connect, subscribe
from ..shard import HELLOS, Discovered, discovered_file, engine_of

LISTENED = f"{STATE}/listened"
_ROUND_S = 2.0
_ROUND_MESSAGES = 500  # it then rests until the next round, but not before every streaming engine has spoken
_LEAST_S = 0.12
_SAVE_S = 0.1


class Scout:
    def __init__(self, fleet: Fleet, results: Path, shards: int) -> None:
        self._fleet, self._decoder, self._path = fleet, Decoder(fleet), discovered_file(results)
        self._known, self._most = load(self._path, Discovered), shards * limits.MAX_ENGINES
        self._found: Discovered = {}
        self._heard, self._saved_at = 0, 0.0
        self._listened = results / LISTENED  # its date is when we last did
        self._deaf_s = 0.0  # before this round

    def run(self, stop: threading.Event, subscribed: threading.Event) -> None:
        while not stop.is_set():
            with suppress(BrokerError, OSError):  # the shards say so when the broker or the disk is away
                client = connect(self._fleet.broker, self._on_message)
                try:
                    subscribe(client, [*self._decoder.topics, HELLOS], qos=0)
                    subscribed.set()
                    while not stop.is_set():
                        self._round(client, stop)
                finally:
                    client.disconnect()
            stop.wait(0.5)

    def _round(self, client: Client, stop: threading.Event) -> None:
        began, resting, self._heard = time.monotonic(), False, 0
        self._deaf_s = time.time() - self._listened.stat().st_mtime if self._listened.exists() else 0
        while (elapsed_s := time.monotonic() - began) < _ROUND_S and not stop.is_set():
            if client.loop(0.05) != MQTTErrorCode.MQTT_ERR_SUCCESS:
                raise BrokerError("lost the broker")
            if not resting and self._heard > _ROUND_MESSAGES and elapsed_s > _LEAST_S:
                client.unsubscribe(self._decoder.topics)
                self._listened.touch()
                resting = True
            if self._found and time.monotonic() - self._saved_at > _SAVE_S:
                save(self._known | self._found, self._path)
                self._known, self._found, self._saved_at = self._known | self._found, {}, time.monotonic()
        if resting:
            subscribe(client, self._decoder.topics, qos=0)
        else:
            self._listened.touch()

    def _on_message(self, topic: str, payload: bytes, _: int) -> None:
        self._heard += 1
        engine = engine_of(topic, self._fleet)
        if engine in self._known or engine in self._fleet.engines:
            return
        if engine is not None:
            if len(engine) > limits.MAX_NAME_LENGTH or len(self._known) + len(self._found) >= self._most:
                return
            self._found.setdefault(engine, {})
        for frame in self._decoder.decode(topic, payload, time.time_ns() // 1000).messages:
            if isinstance(frame, Frame) and frame.engine == engine:
                self._found[frame.engine].setdefault(frame.channel, self._missed_from_us(frame))

    def _missed_from_us(self, frame: Frame) -> int:
        """It may have been sending for as long as we were deaf, unless its counter began later."""
        if self._deaf_s < _LEAST_S:
            return frame.t_us
        sent_s = self._deaf_s if frame.index is None else min(self._deaf_s, frame.index / frame.rate_hz)
        return max(frame.t_us - round(sent_s * SECOND), 0)
