"""One engine's messages in, its windows out."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from ...schemas import limits
from ...schemas.config.engine import EngineType
from ...schemas.config.fleet_file import Fleet
from ...schemas.packing import State
from ...schemas.signals import SECOND, ClockStep, Crank, Frame, Message, Piece, Window
from . import outliers
from .cutter import Cutter, Source
from .dating import Dating, channel_stream
from .engine_readings import EngineReadings
from .readings import REORDER_US
from .run import Run
from .strays import Arrived
from .teeth import Teeth
from .timeline import Timeline
from .windowed import Windowed, reject

WAIT_US = 15 * SECOND  # how much signal may wait for speed, load or coolant
MAX_FRAME_S, MAX_FRAME_WINDOWS = 600, 10_000  # one message must not hold up the other engines
_FORGET_EVERY = 32  # messages with readings


class Windower(State):
    """The windows depend on the messages, and not on when `cut` is called."""

    engine: str
    channels: dict[str, Timeline] = {}
    conditions: EngineReadings = msgspec.field(default_factory=EngineReadings)
    teeth: Teeth = msgspec.field(default_factory=Teeth)
    dating: Dating = msgspec.field(default_factory=Dating)
    stopped_us: int = 0  # the time of the last `Stopped` that had no signal

    def push(
        self, message: Message, engine_type: EngineType, arrival_us: int | None, out: Windowed
    ) -> Sequence[Message]:
        """Take a message, and return those whose dates it settles. Live ones come with their arrival."""
        if type(message) is Frame and (reason := self._admit(message)):
            out.rows.append(reject(message, reason, arrival_us))
            return (message,)
        if not arrival_us or self.dating.is_plain(message, arrival_us):
            self._place(message, engine_type, arrival_us, out)
            return (message,)
        return self._place_all(self.dating.check(message, arrival_us, out), engine_type, out)

    def cut(self, engine_type: EngineType, out: Windowed, patient: bool = True) -> None:
        """Add the windows that no further message can change or, if not `patient`, every whole one."""
        conditions, first = self.conditions, len(out.pieces)
        for name, timeline in self.channels.items():
            if patient and timeline.received_us < 2 * REORDER_US and self._is_starting():
                continue
            for run in timeline.runs:
                if not run.needs_samples:
                    cutter = self._cutter(name, engine_type, patient and not self._has_ended(run, timeline))
                    if (source := cutter.cut(run, out.pieces)) and _has_waited(run, timeline):
                        self._stop_waiting(run, source, cutter, engine_type, out)
            timeline.retire()
        if len(self.channels) > 1:
            out.pieces[first:] = sorted(out.pieces[first:], key=_time)
        if conditions.is_stopped:
            self._add_stop(engine_type, out, patient)
        if conditions.added >= _FORGET_EVERY:
            conditions.forget(cursors_us := self._cursors_us())
            self.teeth.forget(cursors_us)

    def flush_channel(self, name: str, engine_type: EngineType, out: Windowed) -> None:
        """The channel has fallen silent: stop waiting for its missing frames."""
        self._place_all(self.dating.release(channel_stream(name), out), engine_type, out)
        if steps := self.channels[name].flush(self.engine, name, out):
            self._set_back(name, steps, engine_type, out)
        self.cut(engine_type, out)

    def flush(self, engine_type: EngineType, out: Windowed) -> None:
        """The engine has fallen silent: emit every whole cycle, with the speed known so far."""
        self._flush_speed(engine_type, out)
        for name in self.channels:
            self.flush_channel(name, engine_type, out)
        self.cut(engine_type, out, patient=False)

    def _admit(self, frame: Frame) -> str | None:
        """Give a new channel its timeline, or tell which limit the frame is over."""
        is_new = frame.channel not in self.channels
        if is_new and len(self.channels) >= limits.MAX_CHANNELS:
            return f"over the limit of {limits.MAX_CHANNELS} channels"
        most_s = min(MAX_FRAME_S, MAX_FRAME_WINDOWS * frame.window_s) if frame.window_s else MAX_FRAME_S
        if len(frame.samples) > most_s * frame.rate_hz:
            return f"the frame would last over the limit of {most_s:g} s: is `rate` in Hz, and not in kHz?"
        if is_new:
            self.channels[frame.channel] = Timeline()
        return None

    def _place_all(self, dated: list[Arrived], engine_type: EngineType, out: Windowed) -> list[Message]:
        for message, arrival_us in dated:
            self._place(message, engine_type, arrival_us, out)
        return [message for message, _ in dated]

    def _place(
        self, message: Message, engine_type: EngineType, arrival_us: int | None, out: Windowed
    ) -> None:
        if type(message) is Frame:
            if message.rpm is not None and not 0 <= message.rpm <= limits.MAX_RPM:
                self._place(msgspec.structs.replace(message, rpm=None), engine_type, arrival_us, out)
                reason = f"`rpm` is outside 0 to {limits.MAX_RPM:,}: only the samples were used"
                out.rows.append(reject(message, reason, arrival_us))
            elif steps := self.channels[message.channel].push(message, arrival_us, out):
                self._set_back(message.channel, steps, engine_type, out)
            return
        if type(message) is Crank and message.teeth_s is not None:
            crank = self.conditions.with_load(message) if message.load is None else message
            first = len(out.cycles)
            self.teeth.push(crank, engine_type, arrival_us, out)
            if message.rpm is None:
                self.conditions.add_cycles(out.cycles[first:])
        if dropped := self.conditions.add(message, engine_type):
            out.rows += [reject(message, outliers.REASON, arrival_us)] * dropped
        if self.conditions.is_stopped and not self.channels:  # no later signal will bring this stop with it
            self._add_stop(engine_type, out, patient=True)

    def _add_stop(self, engine_type: EngineType, out: Windowed, patient: bool) -> None:
        """Tell of a standstill that has no signal, as many sensors send nothing from a standing engine."""
        stop_us = self.conditions.stops_us[-1]
        is_new = abs(stop_us - self.stopped_us) >= SECOND
        if is_new and not self._cursors_us() and not (patient and self.conditions.doubts_stop()):
            self.stopped_us = stop_us
            out.pieces += self._cutter("", engine_type, patient).stops([stop_us])

    def _cursors_us(self) -> list[int]:
        return [t_us for timeline in self.channels.values() for t_us in timeline.cursors_us()]

    def _flush_speed(self, engine_type: EngineType, out: Windowed) -> None:
        for stream in ("crank", "teeth"):
            self._place_all(self.dating.release(stream, out), engine_type, out)
        first = len(out.cycles)
        self.teeth.flush(self.engine, engine_type, out)
        self.conditions.add_cycles(out.cycles[first:])

    def _set_back(self, name: str, steps: list[ClockStep], engine_type: EngineType, out: Windowed) -> None:
        """A channel's clock was set back. Cut the old clock's signal first, and forget its readings."""
        stepped = self.channels[name]
        for channel, timeline in self.channels.items():
            for run in timeline.closed if timeline is stepped else timeline.runs:
                self._cutter(channel, engine_type, patient=False).cut(run, out.pieces)
        for step in steps:
            for source in (*self.conditions.readings, self.teeth):
                source.forget_clock(step)
        stepped.closed = []
        out.pieces += steps

    def _cutter(self, channel: str, engine_type: EngineType, patient: bool) -> Cutter:
        return Cutter(self.engine, channel, engine_type.turns, self.conditions, self.teeth, patient)

    def _has_ended(self, run: Run, timeline: Timeline) -> bool:
        """Whether the sensor fell silent and the engine then stood, so no teeth are still to come."""
        conditions = self.conditions
        if not (timeline.idle and conditions.is_stopped) or run.late:
            return False
        return conditions.stops_us[-1] > run.span.end_us and not conditions.doubts_stop()

    def _is_starting(self) -> bool:
        """Whether a channel's first frames still wait. Channels start together, to keep pieces in order."""
        return any(timeline.waiting and not timeline.runs for timeline in self.channels.values())

    def _stop_waiting(
        self, run: Run, source: Source | None, cutter: Cutter, engine_type: EngineType, out: Windowed
    ) -> None:
        """Cut a run that has waited too long. The source is overdue until its next message."""
        while source and _has_waited(run, self.channels[cutter.channel]):
            if run.late:  # the source may be on time for newer signal
                cutter.patient = False
            else:
                self._flush_speed(engine_type, out)
                source.overdue = True
            source = cutter.cut(run, out.pieces)


def _has_waited(run: Run, timeline: Timeline) -> bool:
    return run.counted_us(run.length - run.cursor) + timeline.placed_us - run.placed_us > WAIT_US


def _time(piece: Piece) -> int:
    return piece.start_us if isinstance(piece, Window) else piece.t_us


def cut_windows(messages: Iterable[Message], fleet: Fleet) -> Iterator[Window]:
    """The windows that the pipeline would cut from these messages."""
    windowers: dict[str, Windower] = {}
    for message in messages:
        if message.engine not in windowers:
            windowers[message.engine] = Windower(message.engine)
        windower, engine_type = windowers[message.engine], fleet.type_of(message.engine)
        windower.push(message, engine_type, None, out := Windowed())
        windower.cut(engine_type, out)
        yield from (piece for piece in out.pieces if isinstance(piece, Window))
    for windower in windowers.values():
        windower.flush(fleet.type_of(windower.engine), out := Windowed())
        yield from (piece for piece in out.pieces if isinstance(piece, Window))
