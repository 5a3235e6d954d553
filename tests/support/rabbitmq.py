"""A real RabbitMQ with its MQTT plugin, on loopback."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from crankwatch.stream.mqtt.embedded_broker import free_port
from tests.support.harness import until


@contextmanager
def rabbitmq(program, folder):
    """Gives its URL."""
    port, tools = free_port(), Path(program).parent
    (folder / "plugins").write_text("[rabbitmq_mqtt].")
    (folder / "rabbitmq.conf").write_text(f"listeners.tcp = none\nmqtt.listeners.tcp.1 = 127.0.0.1:{port}\n")
    settings = os.environ | {
        "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(folder),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(free_port()),
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder),
    }

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    # Erlang would otherwise start a name server of its own, which outlives the test.
    with (folder / "output").open("w") as output:
        processes = [
            subprocess.Popen([one], env=settings, stdout=output, stderr=output, start_new_session=True)
            for one in (tools / "epmd", program)
        ]
    try:
        until(listens, 180)
        yield f"mqtt://127.0.0.1:{port}"
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
