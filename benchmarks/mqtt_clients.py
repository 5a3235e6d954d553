"""What reading and acknowledging a message costs with each MQTT client, beside the cost of analysing it."""

import time

from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from pymosquitto.client import Mosquitto as Compiled

from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.messages import decode
from crankwatch.schemas.model import load_model
from crankwatch.stream.mqtt.connection import connect, subscribe
from tests.support.harness import Mosquitto, scratch
from tests.support.load import Load, Wire, model_file

ENGINES, STEPS, ROUNDS = 50, 100, 3


def ours(port, heard):
    client = connect(Broker(f"mqtt://127.0.0.1:{port}"), lambda one: heard.append(one.packet_id))
    subscribe(client, ["crankwatch/#"])
    return lambda: client.loop(0.1), client.acknowledge, client.disconnect


def public_paho(port, heard):
    client, granted = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5, manual_ack=True), []
    client.on_message = lambda _client, _data, message: message.topic and heard.append(message.mid)
    client.on_subscribe = lambda *_: granted.append(True)
    properties = Properties(PacketTypes.CONNECT)
    properties.ReceiveMaximum = 65_535
    client.connect("127.0.0.1", port, properties=properties)
    client.subscribe("crankwatch/#", 1)
    while not granted:
        client.loop(0.1)
    return client.loop_read, lambda ids: [client.ack(one, 1) for one in ids], client.disconnect


def pymosquitto(port, heard):
    """It acknowledges each message on arrival, so it could not give exactly-once results."""
    client, granted = Compiled(), []
    client.on_message = lambda _client, _data, message: heard.append(message.mid)
    client.on_subscribe = lambda *_: granted.append(True)
    client.connect("127.0.0.1", port)
    client.subscribe("crankwatch/#", 1)
    while not granted:
        client.loop(100, 1)
    return lambda: client.loop(100, 1), lambda _: None, client.disconnect


def reading_us(client, messages):
    with Mosquitto(scratch(), persistent=False) as broker:
        read, acknowledge, close = client(broker.port, heard := [])
        Wire(broker.port).send(messages)
        time.sleep(1)  # so that no client pays for waiting
        began, acknowledged = time.thread_time(), 0
        while acknowledged < len(messages):
            read()
            if len(heard) >= min(acknowledged + 2000, len(messages)):
                acknowledge(heard[acknowledged:])
                acknowledged = len(heard)
        spent_s = time.thread_time() - began
        close()
    return spent_s / len(messages) * 1e6


def analysing_us(messages):
    pipeline = Pipeline(Fleet(), load_model(model_file()))
    pipeline.warm_up()
    began = time.thread_time()
    for at in range(0, len(messages), 256):
        for message in messages[at : at + 256]:
            pipeline.push(decode(*message), time.time_ns() // 1000)
        pipeline.process()
    return (time.thread_time() - began) / len(messages) * 1e6


def traffic():
    load, messages = Load(ENGINES), []
    load.start_s = time.time() - STEPS / 10
    for load.step in range(STEPS):
        messages += load.messages(range(ENGINES))
    return messages


if __name__ == "__main__":
    messages = traffic()
    work_us = min(analysing_us(messages) for _ in range(ROUNDS))
    costs_us = {
        one: min(reading_us(one, messages) for _ in range(ROUNDS)) for one in (ours, public_paho, pymosquitto)
    }
    print(f"Analysing a message of simulated engines takes {work_us:.0f} µs.")
    for client, cost_us in costs_us.items():
        more = (work_us + cost_us) / (work_us + costs_us[ours]) - 1
        print(f"{client.__name__}: {cost_us:.1f} µs a message, and {more:.0%} more CPU in all than with ours")
