"""What one payload gave: messages, and the reasons why it or a part of it was refused."""

import msgspec

from ..names import is_name
from ..readings import without_bad_readings
from ..signals import Message
from ..topics import Source, source_of


class Refusal(msgspec.Struct):
    reason: str
    source: Source | None = None  # where it is known
    partial: bool = False  # only a reading was left out


class Decoded(msgspec.Struct, gc=False):
    messages: list[Message] = []
    refusals: list[Refusal] = []
    missed_birth: bool = False  # its Sparkplug node should be asked for its birth messages
    repeatable: bool = True  # it depends on neither its time of arrival nor other payloads

    def accept(self, message: Message) -> None:
        """Add a message, without its bad readings."""
        rest, reasons = without_bad_readings(message)
        if rest is not None:
            self.messages.append(rest)
        for reason in reasons:
            self.refusals.append(Refusal(reason, source_of(message), partial=rest is not None))

    def refuse(self, error: Exception, source: Source | None = None) -> None:
        is_named = source and is_name(source.engine) and (source.channel is None or is_name(source.channel))
        self.refusals.append(Refusal(str(error), source if is_named else None))
