"""What one look at an engine suggests, and the alerts that repeated findings become."""

import msgspec

from ...schemas.packing import State
from ..alerts.advice import ADVICE
from ..alerts.latch import QUIET, WARNING
from ..alerts.updates import AlertUpdate, Cause

RAISE_AFTER, CLEAR_AFTER = 3, 20  # looks


class Finding(msgspec.Struct):
    subject: str  # the alert's cause, such as "cylinder 3 valves"
    message: str
    causes: list[Cause]


def cause(cylinder: str | None, part: str, evidence: str, advice: str) -> Cause:
    return Cause(cylinder, part, False, evidence, ADVICE[advice])


def finding(subject: str, message: str, causes: list[Cause], *, certain: bool | None = None) -> Finding:
    """Unless told otherwise, a cause is certain when it is the only one."""
    certain = len(causes) == 1 if certain is None else certain
    return Finding(subject, message, [msgspec.structs.replace(one, certain=certain) for one in causes])


class _Count(State):
    since_us: int
    count: int = 0  # rises with each look that finds it, and falls with each that doesn't
    raised: bool = False


class Persistence(State):
    """Turns the findings of one source into alerts, once they have lasted."""

    counts: dict[str, _Count] = {}  # by subject

    @property
    def unconfirmed(self) -> bool:
        return any(not count.raised for count in self.counts.values())

    @property
    def raised(self) -> bool:
        return any(count.raised for count in self.counts.values())

    def update(self, findings: list[Finding], time_us: int, *, can_clear: bool = True) -> list[AlertUpdate]:
        """`can_clear` says that this look would have found a fault that is still there."""
        updates, found = [], {one.subject: one for one in findings}
        for subject, one in found.items():
            state = self.counts.setdefault(subject, _Count(time_us))
            state.count += 1
            if state.count >= RAISE_AFTER and not state.raised:
                state.raised = True
                updates.append(
                    AlertUpdate("fault", subject, WARNING, one.message, state.since_us, causes=one.causes)
                )
            if state.raised:
                state.count = CLEAR_AFTER
        for subject, state in list(self.counts.items()):
            if subject not in found and (can_clear or not state.raised):
                state.count -= 1
                if not state.count:
                    del self.counts[subject]
                    updates += [AlertUpdate("fault", subject, QUIET, "", state.since_us)] * state.raised
        return updates
