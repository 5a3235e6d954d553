"""One channel's gaps, and the signal that fills them later."""

from ...schemas.packing import State
from ...schemas.signals import SECOND, Frame
from ...schemas.tables.signal import FilledGapRow, GapRow
from .readings import REORDER_US
from .run import Run, duration_us
from .spans import Span
from .strays import UNSET_US

_ROW_US = 60 * SECOND  # a long backlog is written in pieces of this length
_SLACK_US = 100_000  # pieces this close to other signal reach it, so that jitter leaves no tiny gap


class _Filling(State):
    start_us: int
    end_us: int
    received_us: int  # the channel's, when this last grew


class Gaps(State):
    end_us: int = 0  # the latest end of any gap
    filling: list[_Filling] = []

    def before(self, t_us: int, frame: Frame, spans: list[Span], last: Run | None) -> list[GapRow]:
        """The gap that a new run leaves after the newest one, `last`, or in front of all known signal."""
        if last is None:
            return []
        start_us, end_us, lost = last.span.end_us, t_us, last.samples_lost_before(frame)
        if lost and abs(end_us - start_us) < SECOND and lost < 2 * frame.rate_hz:
            end_us = start_us + round(lost * SECOND / frame.rate_hz)  # the counter is finer than stamps
        elif end_us < start_us:
            start_us, end_us = t_us + duration_us(frame), min(span.start_us for span in spans)
            lost = None
        if end_us <= start_us or start_us < UNSET_US < end_us:
            return []
        self.end_us = max(self.end_us, end_us)
        return [GapRow(frame.engine, frame.channel, start_us, end_us, lost)]

    def fill(self, start_us: int, end_us: int, received_us: int) -> None:
        for piece in self.filling:
            if abs(start_us - piece.end_us) <= _SLACK_US:
                piece.end_us, piece.received_us = end_us, received_us
                return
        self.filling.append(_Filling(start_us, end_us, received_us))

    def filled(self, engine: str, channel: str, spans: list[Span], received_us: float) -> list[FilledGapRow]:
        """The rows of the pieces that are long enough, or have stopped growing."""
        rows, pieces, self.filling = [], self.filling, []
        for piece in pieces:
            start_us, end_us = piece.start_us, piece.end_us
            if end_us - start_us < _ROW_US and received_us - piece.received_us <= 2 * REORDER_US:
                self.filling.append(piece)
                continue
            for span in spans:
                if span.start_us < piece.start_us <= span.end_us + _SLACK_US:
                    start_us = min(start_us, max(span.start_us, piece.start_us - _SLACK_US))
                if 0 < span.start_us - piece.end_us <= _SLACK_US:
                    end_us = max(end_us, span.start_us)
            rows.append(FilledGapRow(engine, channel, start_us, end_us))
        return rows
