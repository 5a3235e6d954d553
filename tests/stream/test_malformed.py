"""The short form of benchmarks/malformed.py."""

from tests.support.forked import ForkedRun
from tests.support.malformed import FLEET_FILE, check, generated


def test_a_flood_of_malformed_messages_changes_no_other_engine(has_mosquitto, tmp_path):
    (tmp_path / "fleet.toml").write_text(FLEET_FILE)
    malformed, _ = check(tmp_path, generated(300), 80, ForkedRun)
    assert malformed > 2000
