import numpy as np
import pytest

from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Engine, Fleet
from crankwatch.schemas.signals import SECOND, Crank, Frame
from crankwatch.schemas.tables.alerts import ActionRow, AlertRow, StatusRow
from tests.support.rig import DAY, HOUR


class Site:
    """A live pipeline, and an engine that sends once a second."""

    def __init__(self, fleet=None):
        self.pipeline, self.rows, self.now_us = Pipeline(fleet or Fleet()), [], 1_800_000_000 * SECOND
        self.rng = np.random.default_rng(0)

    def messages(self, t_us, rpm=600, channels="x", gain=1):
        level = np.float32(gain if rpm else 0.01)
        frames = [
            Frame("e", name, t_us, 2000, level * self.rng.standard_normal(2000, np.float32))
            for name in channels
        ]
        return [Crank("e", t_us, rpm, 0.5), *frames]

    def send(self, seconds, offset_s=0, speed=1, **options):
        for second in range(seconds):
            for message in self.messages(self.now_us + (offset_s + (speed - 1) * second) * SECOND, **options):
                self.pipeline.push(message, self.now_us)
            self.rows += self.pipeline.process()
            self.wait(1, 1)

    def wait(self, seconds, step_s=10):
        for _ in range(seconds // step_s):
            self.now_us += step_s * SECOND
            self.rows += self.pipeline.tick(self.now_us, step_s)

    def wait_days(self, days):
        monitor = self.pipeline.engines["e"].monitor
        self.wait(100)
        self.now_us += round(days * DAY) * SECOND
        monitor.gateway.ticked_us = self.now_us
        self.wait(10)

    @property
    def events(self):
        return [(row.cause, row.event) for row in self.rows if type(row) is AlertRow]

    @property
    def state(self):
        return max((row for row in self.rows if type(row) is StatusRow), key=lambda row: row.time).state


@pytest.fixture
def site():
    return Site()


def test_a_stream_that_ends_is_offline_until_it_returns(site):
    site.send(40)
    site.wait(70)
    assert site.state == "offline"
    site.send(1)
    assert site.events == [("silence", "raised"), ("silence", "cleared")] and site.state != "offline"


def test_bursts_are_offline_only_when_several_are_missed(site):
    for _ in range(3):
        site.send(2)
        site.wait(600)
    assert site.events == []
    site.wait(1300)
    assert site.events == [("silence", "raised")]


def test_a_gateway_that_dies_after_its_first_burst_is_noticed_within_hours(site):
    site.send(2)
    site.wait(2 * HOUR, 30)
    assert (site.events, site.state) == ([], "learning")
    site.wait(HOUR + 60, 30)
    assert site.events == [("silence", "raised")]


def test_our_own_absence_is_not_the_engines(site):
    site.send(40)
    site.now_us += HOUR * SECOND
    site.wait(30)
    site.send(10)
    assert site.events == []
    site.wait(70)
    assert site.events == [("silence", "raised")]


def test_a_gateway_that_is_off_with_its_engine_is_missed_only_when_a_test_run_is(site):
    for _ in range(3):
        site.send(40)
        site.send(5, rpm=0)
        site.wait_days(7)
        assert (site.events, site.state) == ([], "offline")
    site.wait_days(4)
    assert site.events == [("silence", "raised")]


def test_a_gateway_that_usually_stays_on_is_missed_soon_after_a_stop(site):
    for standing_s in 700, 5:
        site.send(40)
        site.send(standing_s, rpm=0, channels="")
    site.wait(70)
    assert site.events == [("silence", "raised")]


def test_the_only_channel_is_missed_while_the_engine_runs_and_when_it_starts(site):
    site.send(40)
    site.send(100, rpm=0, channels="")
    assert (site.events, site.state) == ([], "stopped")
    site.send(20, channels="")
    assert (site.events, site.state) == ([], "starting")
    site.send(50, channels="")
    assert site.state == "bad_sensor"
    site.send(30)
    site.send(240, channels="")
    assert site.events == [("silent", "raised"), ("silent", "cleared"), ("silent", "raised")]


@pytest.mark.parametrize(("listed", "sent"), [((), ""), (("x", "y"), "x")])
def test_a_channel_that_never_sends_is_missed(listed, sent):
    site = Site(Fleet(engines={"e": Engine(channels=listed)}))
    site.send(930, channels=sent)
    assert (site.events, site.state) == ([("silent", "raised")], "bad_sensor")


def test_bursts_beside_a_live_crank_are_not_missed_until_they_end(site):
    for _ in range(3):
        site.send(2)
        site.send(118, channels="")
    assert site.events == []
    site.send(250, channels="")
    assert site.events == [("silent", "raised")]


def test_a_crank_backlog_that_comes_before_the_vibration_is_no_silence(site):
    site.send(40)
    backlog = [message for second in range(200) for message in site.messages(site.now_us + second * SECOND)]
    site.now_us += 200 * SECOND
    for message in sorted(backlog, key=lambda message: type(message) is Frame):
        site.pipeline.push(message, site.now_us)
    site.send(10)
    assert site.events == []


@pytest.mark.parametrize(
    ("offset_s", "speed", "wrong"), [(-8 * 10**8, 1, False), (0, 20, False), (HOUR, 1, True)]
)
def test_a_clock_that_is_ahead_is_told_from_a_replay(site, offset_s, speed, wrong):
    site.send(60, offset_s=offset_s, speed=speed)
    site.send(1)
    assert [event for cause, event in site.events if cause == "clock"] == ["raised", "cleared"] * wrong


def test_after_a_clock_is_corrected_the_latest_row_has_the_present_state(site):
    site.send(60, offset_s=9 * HOUR)
    site.send(90)
    site.send(30, gain=4)
    assert site.state == "alerting"


def test_a_regular_speed_that_stops_arriving_is_missed_within_half_a_minute(site):
    site.send(60)
    for _ in range(30):
        site.pipeline.push(site.messages(site.now_us)[1], site.now_us)
        site.wait(1, 1)
    assert site.events == [("speed", "raised")]


def test_a_reset_learns_nothing_of_the_signal_that_was_waiting_from_before_it(site):
    site.send(40)
    queued = [m for second in range(100) for m in site.messages(site.now_us + second * SECOND, gain=4)]
    site.now_us += 100 * SECOND
    site.rows += site.pipeline.apply(ActionRow("e", site.now_us, "a", "reset"))
    for message in queued:
        site.pipeline.push(message, site.now_us)
    site.send(60)
    assert (site.events, site.state) == ([], "healthy")
    site.send(20, gain=4)
    assert site.state == "alerting"
