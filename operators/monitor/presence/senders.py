"""Notices vibration or teeth that stop while other messages show that the engine runs."""

from collections.abc import Callable

import msgspec

from ....schemas.config.monitoring import WatchSettings
from ....schemas.limits import MAX_CHANNELS, STOPPED_BELOW_RPM
from ....schemas.packing import State
from ....schemas.signals import SECOND, Context, Crank, Frame, Message
from ...alerts.latch import QUIET, WARNING
from ...alerts.updates import AlertUpdate, Note
from .rhythm import MINUTE, PATIENCE_US, PAUSE_US, Rhythm

NEVER_HEARD_US = 15 * MINUTE
NO_VIBRATION = "No vibration arrives, though the engine runs: check the sensor and its cable"
NO_TEETH = (
    "No tooth times arrive, though the engine runs, so misfires are not looked for: "
    "check the crank pickup and its cable"
)
ANY = ""  # stands for the channels of an engine that lists none, until one is heard

SettingsOf = Callable[[str | None], WatchSettings]  # by channel


class ChannelSilence(State):
    rhythm: Rhythm | None = None  # None until it is heard
    missed_us: int = 0  # of running time, by the signal's clock
    since_us: int = 0
    noticed_us: int | None = None  # when that began to count, by the wall clock
    silent: bool = False

    def patience_us(self, minutes: float | None) -> float:
        return (self.rhythm or Rhythm()).patience_us(minutes) if self.rhythm or minutes else NEVER_HEARD_US

    def miss(self, last_us: int, time_us: int, arrival_us: int | None, minutes: float | None) -> None:
        """The engine has run from one of these times to the other."""
        if self.missed_us <= 0:
            self.since_us, self.noticed_us = last_us, arrival_us
        step_us = time_us - last_us
        if step_us > PAUSE_US:  # the engine may have stood while no message came
            step_us = min(step_us, self.patience_us(minutes) / 2)
        self.missed_us += round(step_us)

    def is_overdue(self, now_us: int | None, minutes: float | None) -> bool:
        """One topic's backlog can arrive before another's, so silence must last on the wall clock too."""
        waited = now_us is None or now_us - (self.noticed_us or 0) > PAUSE_US
        return waited and self.missed_us > self.patience_us(minutes)


class Senders(State):
    channels: dict[str, ChannelSilence] = msgspec.field(default_factory=lambda: {ANY: ChannelSilence()})
    reached_us: int | None = None  # by the signal's clock
    running: bool = True
    teeth: ChannelSilence | None = None  # None until some are heard
    ran_us: int = 0  # the time of the last message, if it said the engine runs

    @property
    def all_missed_us(self) -> int:
        """How long the engine has run since any vibration came."""
        return min((sender.missed_us for sender in self.channels.values()), default=0) if self.running else 0

    @property
    def has_heard_vibration(self) -> bool:
        return any(sender.rhythm for sender in self.channels.values())

    def hear(self, message: Message, arrival_us: int | None, settings_of: SettingsOf) -> list[Note]:
        advanced = self.reached_us is None or message.t_us >= self.reached_us + SECOND
        if advanced:
            self._advance(message.t_us, arrival_us, settings_of)
        if (running := _runs(message)) is not None:
            self.running, self.ran_us = running, message.t_us if running else 0
        notes = self._hear_frame(message) if type(message) is Frame else []
        # Teeth come many times a second, and it saves time to note them only when some were missed.
        if type(message) is Crank and message.teeth_s is not None and len(message.teeth_s):
            notes += self._hear_teeth(message.t_us) if not self.teeth or self.teeth.missed_us > 0 else ()
        return notes + self.check(arrival_us, settings_of) if advanced else notes

    def check(self, now_us: int | None, settings_of: SettingsOf) -> list[Note]:
        notes, reached_us, teeth = [], self.reached_us or 0, self.teeth
        for name, sender in self.channels.items():
            if sender.missed_us <= PAUSE_US or sender.silent:
                continue
            settings = settings_of(name or None).alerts
            if settings.has_vibration and sender.is_overdue(now_us, settings.max_silence_minutes):
                sender.silent = True
                update = AlertUpdate("sensor", "silent", WARNING, NO_VIBRATION, sender.since_us)
                notes.append(Note(reached_us, name or None, update))
        # Teeth also end when the engine stops, so another message must have said since that it runs.
        if teeth and not teeth.silent and teeth.missed_us > PAUSE_US:
            minutes = settings_of(None).alerts.max_silence_minutes
            if self.ran_us - teeth.since_us > PATIENCE_US / 2 and teeth.is_overdue(now_us, minutes):
                teeth.silent = True
                update = AlertUpdate("sensor", "teeth", WARNING, NO_TEETH, teeth.since_us)
                notes.append(Note(reached_us, None, update))
        return notes

    def _advance(self, time_us: int, arrival_us: int | None, settings_of: SettingsOf) -> None:
        last_us, self.reached_us, settings = self.reached_us or time_us, time_us, settings_of(None)
        for name in settings.channels:
            self._sender(name)
        if not self.running:
            return
        for name, sender in self.channels.items():
            sender.miss(last_us, time_us, arrival_us, settings_of(name or None).alerts.max_silence_minutes)
        if self.teeth:
            self.teeth.miss(last_us, time_us, arrival_us, settings.alerts.max_silence_minutes)

    def _hear_teeth(self, time_us: int) -> list[Note]:
        teeth = self.teeth = self.teeth or ChannelSilence(Rhythm())
        assert teeth.rhythm
        teeth.rhythm.hear(teeth.missed_us, min(teeth.missed_us, SECOND))
        was_silent, teeth.missed_us, teeth.silent = teeth.silent, 0, False
        return [Note(time_us, None, AlertUpdate("sensor", "teeth", QUIET, "", time_us))] if was_silent else []

    def _hear_frame(self, frame: Frame) -> list[Note]:
        notes = []
        sender = self.channels.get(frame.channel)
        if sender is None or sender.rhythm is None:
            if self.channels.pop(ANY, ChannelSilence()).silent:
                notes.append(Note(frame.t_us, None, AlertUpdate("sensor", "silent", QUIET, "", frame.t_us)))
            sender = self._sender(frame.channel)
            sender.rhythm, sender.missed_us = Rhythm(), 0
        lasted_us = round(len(frame.samples) / frame.rate_hz * SECOND)
        sender.rhythm.hear(sender.missed_us, lasted_us)
        if sender.silent:
            notes.append(
                Note(frame.t_us, frame.channel, AlertUpdate("sensor", "silent", QUIET, "", frame.t_us))
            )
        sender.missed_us, sender.silent = -lasted_us, False
        return notes

    def _sender(self, name: str) -> ChannelSilence:
        room = len(self.channels) < MAX_CHANNELS
        return (
            self.channels.setdefault(name, ChannelSilence())
            if room or name in self.channels
            else ChannelSilence()
        )


def _runs(message: Message) -> bool | None:
    """What a message says of whether its engine runs."""
    if message.rpm is not None:
        return message.rpm >= STOPPED_BELOW_RPM
    if type(message) is Crank and message.teeth_s is not None:
        return bool(len(message.teeth_s))
    return True if type(message) is Context and (message.kw or message.load or 0) > 0 else None
