"""One engine's messages in, its windows out."""

from collections.abc import Iterable, Iterator

import msgspec

from ...common.errors import InputError
from ...schemas import limits
from ...schemas.config.engine import EngineType
from ...schemas.config.fleet_file import Fleet
from ...schemas.signals import Context, Crank, Event, Frame, Message, Stopped, Window
from ...schemas.tables.signal import RejectRow
from ...schemas.topics import topic_of
from .conditions import Conditions
from .cutter import Cutter
from .speed import Speed
from .strays import Strays
from .timeline import Timeline
from .windowed import Windowed

SPEED_WAIT_S = 15  # how much signal may wait for crank messages
_STRAY = "dated over a year from the messages before and after it"


class _Channel(msgspec.Struct, gc=False):
    timeline: Timeline = msgspec.field(default_factory=Timeline)
    strays: Strays[Frame] = msgspec.field(default_factory=Strays[Frame])
    idle: bool = False


class Windower(msgspec.Struct, gc=False):
    """The windows depend on the messages and their stamps, and not on when `cut` is called."""

    engine: str
    channels: dict[str, _Channel] = {}
    speed: Speed = msgspec.field(default_factory=Speed)
    strays: Strays[Crank] = msgspec.field(default_factory=Strays[Crank])
    speed_overdue: bool = False  # we gave up waiting, until the next crank message
    stopped_us: int | None = None
    conditions: Conditions = msgspec.field(default_factory=Conditions)

    def push(self, message: Message, engine_type: EngineType, arrival_us: int | None = None) -> Windowed:
        """Take a message. Live ones come with their time of arrival."""
        out, stray = Windowed(), None
        if isinstance(message, Context):
            self.speed_overdue = self.speed_overdue and message.rpm is None
            self.conditions.add(message, engine_type)
        elif isinstance(message, Crank):
            self.speed_overdue = False
            cranks, stray = self.strays.sort(message) if arrival_us else ((message,), None)
            for crank in cranks:
                self.speed.push(crank, engine_type, out.cycles)
        else:
            channel = self.channels.get(message.channel)
            if channel is None:
                if len(self.channels) >= limits.MAX_CHANNELS:
                    reason = f"over the limit of {limits.MAX_CHANNELS} channels"
                    return Windowed(rows=[reject(message, reason, arrival_us)])
                channel = self.channels[message.channel] = _Channel()
            channel.idle = False
            frames, stray = channel.strays.sort(message) if arrival_us else ((message,), None)
            for frame in frames:
                self._place(frame, channel, out, arrival_us)
        if stray:
            out.rows.append(reject(stray, _STRAY, arrival_us))
        return out

    def missed(self, times_us: dict[str, int]) -> None:
        """Start with a gap in these channels, each from its time on."""
        for name, t_us in list(times_us.items())[: limits.MAX_CHANNELS]:
            self.channels[name] = _Channel(Timeline(missed_us=t_us))

    def cut(self, engine_type: EngineType) -> Windowed:
        """Give the windows that no further message can change."""
        self._cut(engine_type, out := Windowed())
        if any(
            sum(run.uncut_s for run in channel.timeline.runs) > SPEED_WAIT_S
            for channel in self.channels.values()
        ):
            self._give_up_speed(engine_type, out)
            self.speed_overdue = True
            self.conditions.stop_waiting()
        return out

    def flush_channel(self, name: str, engine_type: EngineType) -> Windowed:
        """The channel has fallen silent: stop waiting for its missing frames."""
        channel, out = self.channels[name], Windowed()
        for frame in channel.strays.release():
            self._place(frame, channel, out, None)
        channel.timeline.flush(out.rows)
        channel.idle = True
        out += self.cut(engine_type)
        return out

    def flush(self, engine_type: EngineType) -> Windowed:
        """The engine has fallen silent: give every whole cycle, with the speed known so far."""
        out = Windowed()
        for name in self.channels:
            out += self.flush_channel(name, engine_type)
        self._give_up_speed(engine_type, out)
        return out

    def _place(self, frame: Frame, channel: _Channel, out: Windowed, arrival_us: int | None) -> None:
        if frame.rpm is not None and not 0 <= frame.rpm <= limits.MAX_RPM:
            reason = f"`rpm` is outside 0 to {limits.MAX_RPM:,}: only the samples were used"
            out.rows.append(reject(frame, reason, arrival_us))
            frame = msgspec.structs.replace(frame, rpm=None)
        try:
            channel.timeline.push(frame, out.rows)
        except InputError as error:
            out.rows.append(reject(frame, str(error), arrival_us))

    def _give_up_speed(self, engine_type: EngineType, out: Windowed) -> None:
        for crank in self.strays.release():
            self.speed.push(crank, engine_type, out.cycles)
        self.speed.flush(self.engine, engine_type, out.cycles)
        self._cut(engine_type, out, patient=False)

    def _cut(self, engine_type: EngineType, out: Windowed, *, patient: bool = True) -> None:
        events: list[Event] = []
        speed, needed_us = self.speed, []
        for name, channel in self.channels.items():
            timeline = channel.timeline
            cutter = Cutter(
                self.engine,
                name,
                engine_type.turns,
                speed,
                self.conditions,
                patient and not self.speed_overdue,
            )
            finished = [run for run in timeline.runs if cutter.cut(run, events)]
            timeline.retire(finished)
            needed_us += timeline.needs_speed_from(finished, idle=channel.idle)
        if speed.stopped and not needed_us and speed.stops_us[-1] != self.stopped_us:
            self.stopped_us = speed.stops_us[-1]  # many sensors send no vibration from a standing engine
            events.append(Stopped(self.engine, self.stopped_us))
        speed.forget(min(needed_us, default=None))
        self.conditions.forget(needed_us)
        if len(self.channels) > 1:
            events.sort(key=lambda event: event.start_us if isinstance(event, Window) else event.t_us)
        out.events += events


def reject(message: Message, reason: str, arrival_us: int | None) -> RejectRow:
    return RejectRow(topic_of(message), arrival_us or message.t_us, reason)


def cut_windows(messages: Iterable[Message], fleet: Fleet) -> Iterator[Window]:
    """The windows that the pipeline would cut from these messages."""
    windowers: dict[str, Windower] = {}
    for message in messages:
        windower = windowers.setdefault(message.engine, Windower(message.engine))
        engine_type = fleet.type_of(message.engine)
        out = windower.push(message, engine_type)
        out += windower.cut(engine_type)
        yield from (event for event in out.events if isinstance(event, Window))
    for windower in windowers.values():
        out = windower.flush(fleet.type_of(windower.engine))
        yield from (event for event in out.events if isinstance(event, Window))
