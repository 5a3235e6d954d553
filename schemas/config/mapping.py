"""A payload mapping, as the fleet file declares it: where each field of our messages comes from."""

import re
from typing import Literal

import msgspec

Field = Literal[
    "engine", "channel", "t", "t_ns", "samples", "rate", "interval", "unit", "scale", "index", "window",
    "rpm", "load", "teeth", "cam",
]  # fmt: skip
Number = Literal[
    "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"
]  # fmt: skip

PLACEHOLDER = re.compile(r"\{([^{}/]*)\}")
_TOPIC = re.compile(r"(?:(?:\+|(?:[^/+#{}\0]|\{(?:engine|channel)\})*)(?:/|$))*(?:(?<=/)#)?")


class Slot(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One number in a binary header. With no `field` it is skipped."""

    type: Number
    field: Field | None = None


class Sibling(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A value that is published on a topic of its own. The latest one holds."""

    topic: str
    path: str | None = None  # within its payload, if that is not the bare value


class Mapping(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    topic: str
    fields: dict[Field, str] = {}  # paths within the payload
    values: dict[Field, str | float] = {}
    siblings: dict[Field, Sibling] = {}
    factors: dict[Literal["rate", "interval", "scale", "rpm", "load", "teeth", "cam"], float] = {}
    header: tuple[Slot, ...] | None = None  # the payload is binary: these numbers, then the samples
    dtype: Number | None = None  # of samples that come as bytes or base64
    byte_order: Literal["little", "big"] = "little"
    axes: tuple[str, ...] = ()  # interleaved in the samples
    time_unit: Literal["s", "ms", "us", "ns"] | None = None  # else told from the size of `t`
    stamped: Literal["first", "last"] = "first"  # the sample that `t` dates

    def __post_init__(self) -> None:
        _check_topic(self.topic)
        for sibling in self.siblings.values():
            _check_topic(sibling.topic)
            if "+" in sibling.topic or "#" in sibling.topic:
                raise ValueError(
                    "a sibling's topic must name one topic: use {engine} and {channel}, not + or #"
                )
        if self.header is not None and (self.fields or not self.dtype):
            raise ValueError("a binary payload has `header` and `dtype`, and no `fields`")
        if len(set(self.axes)) < len(self.axes):
            raise ValueError("`axes` must differ from each other")
        self._check_sources()

    def _check_sources(self) -> None:
        own = [*PLACEHOLDER.findall(self.topic), *self.fields, *self.values]
        if self.header is not None:
            own += ["samples", *(slot.field for slot in self.header if slot.field)]
        sources = [*own, *self.siblings]
        for field in sources:
            if sources.count(field) > 1:
                raise ValueError(f"`{field}` comes from two places: keep one")
        needs = [["engine"], ["t"], ["samples", "rpm", "teeth"]]
        if "samples" in sources:
            needs += [["rate", "interval"]] + ([] if self.axes else [["channel"]])
        needs += [[field] for field in self.factors]
        for choices in needs:
            if not set(choices) & set(sources):
                names = " or ".join(f"`{field}`" for field in choices)
                raise ValueError(f"nothing gives {names}: add it to `fields`, `values` or `siblings`")
        if {"rate", "interval"} <= set(sources):
            raise ValueError("`rate` and `interval` say the same: keep one")
        for sibling in self.siblings.values():
            if missing := set(PLACEHOLDER.findall(sibling.topic)) - set(own):
                raise ValueError(
                    f"a sibling's topic has {{{missing.pop()}}}, which the message itself must give"
                )


def _check_topic(topic: str) -> None:
    names = PLACEHOLDER.findall(topic)
    if not topic or not _TOPIC.fullmatch(topic) or len(set(names)) < len(names):
        raise ValueError(
            f"{topic!r} is no topic: it may hold {{engine}} and {{channel}} once each, "
            "+ as a whole level, and # as the last level"
        )
    if topic.startswith("crankwatch/"):
        raise ValueError("topics under crankwatch/ are for messages in our own format, and take no mapping")


def topic_filter(topic: str) -> str:
    """What to subscribe to."""
    return "/".join("+" if "{" in level else level for level in topic.split("/"))


def topic_pattern(topic: str) -> re.Pattern[str]:
    """Matches the topics that fit, with a group for each placeholder."""
    parts = re.split(r"(\{\w+\}|\+|/#$)", topic)
    special = {
        "+": "[^/]*",
        "/#": "(?:/.*)?",
        **{f"{{{n}}}": f"(?P<{n}>[^/]+)" for n in ("engine", "channel")},
    }
    return re.compile("".join(special.get(part) or re.escape(part) for part in parts), re.DOTALL)
