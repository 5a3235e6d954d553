"""Watches one engine's cylinders: their balance on the crank, their exhausts, and their events."""

import msgspec

from ...schemas.config.engine import EngineType
from ...schemas.packing import State
from ...schemas.signals import SECOND, Window
from ...schemas.tables.crank import EventRow
from ..alerts.updates import AlertUpdate, Note
from ..conditions import Conditions
from ..crank.tracker import Loaded
from .balance import BalanceWatch
from .channel import ChannelEvents
from .exhaust import ExhaustWatch
from .findings import Persistence
from .look import CYCLES, FEWEST_CYCLES, Look, is_usable
from .rows import event_rows

REST_US, SHORT_REST_US = 15 * SECOND, 3 * SECOND  # between looks, and while a finding waits to be confirmed
FIRST_LOOKS = 12  # that follow each other with no rest, so that there soon is a baseline

Result = tuple[list[EventRow], list[AlertUpdate]]


class _Channel(State):
    look: Look | None = None
    last_us: int = 0  # the end of the last look
    rest_us: int = 0
    events: dict[str, ChannelEvents] = {}  # by cut, so that a cam mark that drops out loses no baseline
    persistence: Persistence = msgspec.field(default_factory=Persistence)

    def rests_at(self, time_us: int) -> bool:
        return 0 <= time_us - self.last_us + SECOND < self.rest_us


class CylinderWatch(State):
    balance: BalanceWatch = msgspec.field(default_factory=BalanceWatch)
    exhaust: ExhaustWatch = msgspec.field(default_factory=ExhaustWatch)
    channels: dict[str, _Channel] = {}

    def add_cycles(self, cycles: list[Loaded], engine_type: EngineType) -> list[Note]:
        """Take cycles before the windows that were cut from them."""
        notes = []
        for cycle, load, witness in cycles:
            updates = self._read_exhaust(cycle.start)
            updates += self.balance.add(cycle, engine_type, self.exhaust.at(cycle.start), load, witness)
            for update in updates:
                notes.append(Note(cycle.start, None, update))
        return notes

    def add_window(
        self, window: Window, at: Conditions, engine_type: EngineType, drifted: bool
    ) -> tuple[list[EventRow], list[Note]] | None:
        """None if the window is of no use, as most are. `drifted` says that the monitor sees a change."""
        channel = self.channels.get(window.channel) or self.channels.setdefault(window.channel, _Channel())
        if channel.rests_at(window.start_us) and not (channel.look or self.exhaust.waiting):
            return None
        notes = [Note(window.start_us, None, update) for update in self._read_exhaust(window.start_us)]
        rows, updates = self._gather(channel, window, at, engine_type, drifted)
        return rows, notes + [Note(window.start_us, window.channel, update) for update in updates]

    def _read_exhaust(self, time_us: int) -> list[AlertUpdate]:
        # Where the crank shows a fault, the temperatures are evidence in its alert.
        return (
            self.exhaust.read(time_us, alerts=not self.balance.uneven_at(time_us))
            if self.exhaust.waiting
            else []
        )

    def _gather(
        self, channel: _Channel, window: Window, at: Conditions, engine_type: EngineType, drifted: bool
    ) -> Result:
        look, result = channel.look, ([], [])
        if look and not look.is_followed_by(window):
            if len(look.levels) >= FEWEST_CYCLES:  # a short burst
                result = self._judge(channel, look, window, engine_type, drifted)
            look = channel.look = None
        elif look and not look.is_steady_in(window):
            look = channel.look = None
        if not look:
            if channel.rests_at(window.start_us) or not is_usable(window):
                return result
            look = channel.look = Look.starting_at(window, at)
        look.add(window)
        if len(look.levels) < CYCLES:
            return result
        channel.look = None
        return self._judge(channel, look, window, engine_type, drifted)

    def _judge(
        self, channel: _Channel, look: Look, window: Window, engine_type: EngineType, drifted: bool
    ) -> Result:
        cut, persistence = "angle" if look.phased else "cycle", channel.persistence
        events = channel.events.get(cut)
        if not (events and events.suit(look, engine_type)):
            events = channel.events[cut] = ChannelEvents.found_in(look, engine_type)
        channel.last_us, channel.rest_us = look.end_us, REST_US
        if not events.gates:
            return [], []
        uneven, learned = self.balance.uneven_at(look.end_us), events.baseline.count
        changes, updates = events.judge(look, engine_type, persistence, uneven=uneven, drifted=drifted)
        if learned < events.baseline.count < FIRST_LOOKS:
            channel.rest_us = 0
        elif persistence.unconfirmed or (events.suspicious and not persistence.counts):
            channel.rest_us = SHORT_REST_US
        return event_rows(window.engine, window.channel, look, changes, engine_type), updates
