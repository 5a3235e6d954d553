"""A payload mapping, as the fleet file declares it: where each field of our messages comes from."""

import re
from collections.abc import Sequence
from typing import Literal, get_args

import msgspec

from ..paths import check_path, may_enter_list

Reading = Literal["rpm", "load", "kw", "coolant_c", "exhaust_c", "values"]
Scaled = Literal["rate", "interval", "scale", "teeth", "cam", "fragment", Reading]
Field = Literal["engine", "channel", "t", "t_ns", "samples", "unit", "index", "window", Scaled]
Number = Literal[
    "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"
]  # fmt: skip

READINGS: tuple[Reading, ...] = get_args(Reading)
CONTROLLER_ONLY = set(READINGS) - {"rpm", "load"}  # what no crank message holds
MAPS = ("exhaust_c", "values")  # the fields that hold several readings by name
PLACEHOLDER = re.compile(r"\{([^{}/]*)\}")
_SPARKPLUG_TOPIC = re.compile(r"spBv1\.0/[^/#]+/(NDATA|DDATA/[^/#]+)/[^/#]+")
_TOPIC = re.compile(r"(?:(?:\+|(?:[^/+#{}\0]|\{(?:engine|channel|fragment)\})*)(?:/|$))*(?:(?<=/)#)?")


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
    fields: dict[Field, str | dict[str, str]] = {}  # paths within the payload
    values: dict[Field, str | float] = {}
    siblings: dict[Field, Sibling] = {}
    factors: dict[Scaled, float | dict[str, float]] = {}
    header: tuple[Slot, ...] | None = None  # the payload is binary: these numbers, then the samples
    dtype: Number | None = None  # of samples that come as bytes, base64 or hex
    byte_order: Literal["little", "big"] = "little"
    axes: tuple[str, ...] = ()  # interleaved in the samples
    time_unit: Literal["s", "ms", "us", "ns"] | None = None  # else told from the size of `t`
    stamped: Literal["first", "last"] = "first"  # the sample that `t` dates
    encoding: Literal["base64", "hex", "byte_list"] | None = None  # how the bytes of `dtype` are written
    offsets: dict[Scaled, float | dict[str, float]] = {}  # added after `factors`
    not_available: tuple[float, ...] = ()  # the controller's own codes for "no reading", before `factors`
    format: Literal["sparkplug"] | None = None
    rebirth: bool = True  # ask a Sparkplug node for its birth message when we have missed it

    def __post_init__(self) -> None:
        _check_topic(self.topic)
        for sibling in self.siblings.values():
            _check_topic(sibling.topic)
            if "+" in sibling.topic or "#" in sibling.topic:
                raise ValueError(
                    "a sibling's topic must name one topic: use {engine} and {channel}, not + or #"
                )
        if self.dtype and not (self.header or self.fields or self.format or "samples" in self.siblings):
            msgspec.structs.force_setattr(self, "header", ())  # the whole payload is the samples
        if self.encoding and self.header is not None and (self.header or self.encoding == "byte_list"):
            raise ValueError("a binary payload is read as it is: remove `encoding`")
        if self.header is not None and (self.fields or not self.dtype):
            raise ValueError("a binary payload has `header` and `dtype`, and no `fields`")
        if len(set(self.axes)) < len(self.axes):
            raise ValueError("`axes` must differ from each other")
        if self.encoding and not self.dtype:
            raise ValueError('`encoding` needs `dtype`, such as "int16"')
        if self.format and (self.header is not None or not _SPARKPLUG_TOPIC.fullmatch(self.topic)):
            raise ValueError(
                "a Sparkplug mapping has no `header`, and its topic is spBv1.0/GROUP/DDATA/NODE/DEVICE "
                "or spBv1.0/GROUP/NDATA/NODE"
            )
        self._check_paths()
        self._check_sources()

    @property
    def own_fields(self) -> list[str]:
        """The fields that need no sibling."""
        own = [*PLACEHOLDER.findall(self.topic), *self.fields, *self.values]
        if self.header is not None:
            own += ["samples", *(slot.field for slot in self.header if slot.field)]
        return own

    @property
    def paths(self) -> list[str]:
        """The paths of all `fields`."""
        tables = (paths.values() if isinstance(paths, dict) else [paths] for paths in self.fields.values())
        return [path for table in tables for path in table]

    def channel_names(self, channel: object | None) -> list[str]:
        prefix = "" if channel is None else f"{channel}."
        return [prefix + axis for axis in self.axes] or [str(channel)]

    def _check_paths(self) -> None:
        for field, value in [*self.fields.items(), *self.factors.items(), *self.offsets.items()]:
            if isinstance(value, dict) and field not in MAPS:
                raise ValueError(f"`{field}` is one value: only `exhaust_c` and `values` take a table")
        for path in [*self.paths, *(sibling.path or "" for sibling in self.siblings.values())]:
            check_path(path)

    def _check_sources(self) -> None:
        own = self.own_fields
        sources = [*own, *self.siblings]
        for field in sources:
            if sources.count(field) > 1:
                raise ValueError(f"`{field}` comes from two places: keep one")
        needs = [["engine"], ["samples", "teeth", *READINGS]]
        if "samples" in sources:
            needs += [["rate", "interval"]] + ([] if self.axes else [["channel"]])
        needs += [[field] for field in [*self.factors, *self.offsets]]
        for choices in needs:
            if not set(choices) & set(sources):
                names = " or ".join(f"`{field}`" for field in choices)
                raise ValueError(f"nothing gives {names}: add it to `fields`, `values` or `siblings`")
        if {"rate", "interval"} <= set(sources):
            raise ValueError("`rate` and `interval` say the same: keep one")
        if "fragment" in sources and self.stamped == "last":
            raise ValueError("with `fragment`, `t` must date the start of the burst: remove `stamped`")
        for sibling in self.siblings.values():
            if missing := set(PLACEHOLDER.findall(sibling.topic)) - set(own):
                raise ValueError(
                    f"a sibling's topic has {{{missing.pop()}}}, which the message itself must give"
                )


def whole_samples(mappings: Sequence[Mapping]) -> set[str]:
    """The paths of lists that serve only as samples, and as a whole. An array can stand for such a list."""
    paths = [path for mapping in mappings for path in mapping.paths]
    if any(map(may_enter_list, paths)) or any(mapping.encoding for mapping in mappings):
        return set()
    samples = [mapping.fields.get("samples") for mapping in mappings]
    return {path for path in paths if paths.count(path) == samples.count(path)}


def _check_topic(topic: str) -> None:
    names = PLACEHOLDER.findall(topic)
    if not topic or not _TOPIC.fullmatch(topic) or len(set(names)) < len(names):
        raise ValueError(
            f"{topic!r} is no topic: it may hold {{engine}}, {{channel}} and {{fragment}} once each, "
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
        **{f"{{{n}}}": f"(?P<{n}>[^/]+)" for n in ("engine", "channel", "fragment")},
    }
    return re.compile("".join(special.get(part) or re.escape(part) for part in parts), re.DOTALL)
