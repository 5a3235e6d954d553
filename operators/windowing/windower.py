"""One engine's messages in, its windows out."""

from collections.abc import Iterable, Iterator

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

    def push(self, message: Message, engine_type: EngineType, arrival_us: int | None = None) -> Windowed:
        """Take a message. Live ones come with their time of arrival."""
        if type(message) is Frame:
            if reason := self._over_limit(message):
                return Windowed(rows=[reject(message, reason, arrival_us)])
            if message.channel not in self.channels:
                self.channels[message.channel] = Timeline()
        if not arrival_us or self.dating.is_plain(message, arrival_us):
            return self._place(message, engine_type, arrival_us)
        return self._place_all(self.dating.check(message, arrival_us), engine_type)

    def cut(self, engine_type: EngineType) -> Windowed:
        """The windows that no further message can change."""
        return self._cut(engine_type, patient=True)

    def flush_channel(self, name: str, engine_type: EngineType) -> Windowed:
        """The channel has fallen silent: stop waiting for its missing frames."""
        out = self._place_all(self.dating.release(channel_stream(name)), engine_type)
        out += self._after_steps(name, self.channels[name].flush(self.engine, name), engine_type)
        out += self.cut(engine_type)
        return out

    def flush(self, engine_type: EngineType) -> Windowed:
        """The engine has fallen silent: emit every whole cycle, with the speed known so far."""
        out = self._flush_speed(engine_type)
        for name in self.channels:
            out += self.flush_channel(name, engine_type)
        out += self._cut(engine_type, patient=False)
        return out

    def _over_limit(self, frame: Frame) -> str | None:
        if frame.channel not in self.channels and len(self.channels) >= limits.MAX_CHANNELS:
            return f"over the limit of {limits.MAX_CHANNELS} channels"
        most_s = min(MAX_FRAME_S, MAX_FRAME_WINDOWS * frame.window_s) if frame.window_s else MAX_FRAME_S
        if len(frame.samples) > most_s * frame.rate_hz:
            return f"the frame would last over the limit of {most_s:g} s: is `rate` in Hz, and not in kHz?"
        return None

    def _place_all(self, checked: tuple[list[Arrived], Windowed], engine_type: EngineType) -> Windowed:
        dated, out = checked
        out.dated = [message for message, _ in dated]
        for message, arrival_us in dated:
            out += self._place(message, engine_type, arrival_us)
        return out

    def _place(self, message: Message, engine_type: EngineType, arrival_us: int | None) -> Windowed:
        if type(message) is Frame:
            if message.rpm is None or 0 <= message.rpm <= limits.MAX_RPM:
                out = self.channels[message.channel].push(message, arrival_us)
                return self._after_steps(message.channel, out, engine_type) if out.pieces else out
            out = self._place(msgspec.structs.replace(message, rpm=None), engine_type, arrival_us)
            reason = f"`rpm` is outside 0 to {limits.MAX_RPM:,}: only the samples were used"
            out.rows.append(reject(message, reason, arrival_us))
            return out
        if type(message) is Crank and message.teeth_s is not None:
            out = self.teeth.push(self.conditions.with_load(message), engine_type, arrival_us)
            if message.rpm is None:
                self.conditions.add_cycles(out.cycles)
        else:
            out = Windowed()
        if dropped := self.conditions.add(message, engine_type):
            out.rows += [reject(message, outliers.REASON, arrival_us)] * dropped
        return out

    def _flush_speed(self, engine_type: EngineType) -> Windowed:
        out = self._place_all(self.dating.release("crank"), engine_type)
        out += self._place_all(self.dating.release("teeth"), engine_type)
        out += (last := self.teeth.flush(self.engine, engine_type))
        self.conditions.add_cycles(last.cycles)
        return out

    def _after_steps(self, name: str, out: Windowed, engine_type: EngineType) -> Windowed:
        """Where a channel's clock was set back, cut the old clock's signal first and forget its readings."""
        if not out.pieces:
            return out
        stepped, old = self.channels[name], []
        for channel, timeline in self.channels.items():
            for run in timeline.closed if timeline is stepped else timeline.runs:
                old += self._cutter(channel, engine_type, patient=False).cut(run)[0]
        for step in (piece for piece in out.pieces if isinstance(piece, ClockStep)):
            for source in (*self.conditions.readings, self.teeth):
                source.forget_clock(step)
        stepped.closed, out.pieces = [], old + out.pieces
        return out

    def _cutter(self, channel: str, engine_type: EngineType, *, patient: bool) -> Cutter:
        return Cutter(self.engine, channel, engine_type.turns, self.conditions, self.teeth, patient)

    def _cut(self, engine_type: EngineType, *, patient: bool) -> Windowed:
        out, conditions = Windowed(), self.conditions
        for name, timeline in self.channels.items():
            if patient and timeline.received_us < 2 * REORDER_US and self._is_starting():
                continue
            for run in timeline.runs:
                if not run.needs_samples:
                    cutter = self._cutter(name, engine_type, patient=patient)
                    pieces, source = cutter.cut(run)
                    out.pieces += pieces
                    if source and _has_waited(run, timeline):
                        out += self._stop_waiting(run, source, cutter, engine_type)
            timeline.retire()
        if len(self.channels) > 1:
            out.pieces.sort(key=_time)
        is_new_stop = conditions.is_stopped and abs(conditions.stops_us[-1] - self.stopped_us) >= SECOND
        if conditions.added >= _FORGET_EVERY or is_new_stop:
            cursors_us = [t_us for timeline in self.channels.values() for t_us in timeline.cursors_us()]
            if is_new_stop and not cursors_us and not (patient and conditions.doubts_stop()):
                self.stopped_us = conditions.stops_us[-1]  # many sensors send nothing from a standing engine
                out.pieces += self._cutter("", engine_type, patient=patient).stops([self.stopped_us])
            if conditions.added >= _FORGET_EVERY:
                conditions.forget(cursors_us)
                self.teeth.forget(cursors_us)
        return out

    def _is_starting(self) -> bool:
        """Whether a channel's first frames still wait. Channels start together, to keep pieces in order."""
        return any(timeline.waiting and not timeline.runs for timeline in self.channels.values())

    def _stop_waiting(
        self, run: Run, source: Source | None, cutter: Cutter, engine_type: EngineType
    ) -> Windowed:
        """Cut a run that has waited too long. The source is overdue until its next message."""
        out = Windowed()
        while source and _has_waited(run, self.channels[cutter.channel]):
            if run.late:  # the source may be on time for newer signal
                cutter.patient = False
            else:
                out += self._flush_speed(engine_type)
                source.overdue = True
            pieces, source = cutter.cut(run)
            out.pieces += pieces
        return out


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
        out = windower.push(message, engine_type)
        out += windower.cut(engine_type)
        yield from (piece for piece in out.pieces if isinstance(piece, Window))
    for windower in windowers.values():
        out = windower.flush(fleet.type_of(windower.engine))
        yield from (piece for piece in out.pieces if isinstance(piece, Window))
