"""The short form of benchmarks/cluster.py."""

from tests.support.isolation import isolated


def test_a_frozen_ray_node_changes_no_window_and_no_alert(has_mosquitto, has_namespaces):
    assert isolated("tests.support.cluster") == 0
