"""Shorter waits for tests. None of them changes a row."""

from crankwatch.stream import publisher, worker
from crankwatch.stream.mqtt import inbox
from crankwatch.stream.scaling import processes, session_guard
from crankwatch.stream.sites import office, office_connection, sender, uplink

SHORT_TIMERS = [
    (worker, "COMMIT_S", 0.3),
    (worker, "_RETIRING_COMMIT_S", 0.1),
    (inbox, "_BATCH_S", 0.05),
    (inbox, "_RETRY_S", 0.1),
    (publisher, "_RETRY_S", 0.1),
    (processes, "_RESTART_S", 0.1),
    (session_guard, "_CONTEST_S", 1.5),
    (office, "COMMIT_S", 0.1),
    (office, "_URGENT_COMMIT_S", 0.05),
    (uplink, "_STEP_S", 0.05),
    (uplink, "_ASK_AGAIN_S", 0.5),
    (sender, "COMMIT_WITHIN_S", 0.5),
    (office_connection, "_RETRY_S", 0.1),
]
