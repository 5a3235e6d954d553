"""Ray contacts outside addresses by itself, so it runs in a network namespace with only loopback."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil

ISOLATE = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
QUICK_HEALTH_CHECKS = {
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 1000,
    "health_check_failure_threshold": 3,
    "health_check_initial_delay_ms": 0,
}


def can_isolate():
    try:
        return subprocess.run([*ISOLATE, "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def is_isolated():
    return list(psutil.net_if_addrs()) == ["lo"] and os.environ.get("RAY_USAGE_STATS_ENABLED") == "0"


def isolated(module, *arguments):
    """Run a Python module there, and give its exit code."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        command = [*ISOLATE, sys.executable, "-m", module, *arguments]
        return subprocess.run(command, env=os.environ | settings).returncode


@contextmanager
def two_nodes():
    assert is_isolated(), "Ray may run only where there is nothing but loopback"
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 10**8}
    head = node | {"include_dashboard": False, "_system_config": QUICK_HEALTH_CHECKS}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        second = cluster.add_node(**node)
        yield cluster.address, psutil.Process(second.all_processes["raylet"][0].process.pid)
    finally:
        cluster.shutdown()
