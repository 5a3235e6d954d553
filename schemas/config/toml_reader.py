"""Reads TOML into Structs, and reports a mistake with its line, its key and the likely fix."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
import tomli

from ...common.error_text import suggestion
from ...common.errors import InputError

T = TypeVar("T")
Keys = tuple[str | int, ...]

_WORDS = {
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


class Mistake(InputError):
    def __init__(self, keys: Keys, problem: str) -> None:
        super().__init__(problem)
        self.keys = keys

    def located(self, text: str) -> InputError:
        names = [f"[{key + 1}]" if isinstance(key, int) else f".{_quoted(key)}" for key in self.keys]
        place = f"line {_line_of(self.keys, text)}, {''.join(names)[1:]}: " if names else ""
        return InputError(f"{place}{self}")


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1]
        if odd := re.search(r"[“”‘’`]", line):
            fix = f"retype the line without the character {odd[0]!r}"
        elif "\\" in line:
            fix = "write paths with / or in 'single quotes'"
        else:
            fix = 'TOML wants key = "text" or key = 1.5, each key once, and quotes around a name with spaces'
        raise InputError(f"{error}: {fix}") from None


def convert(value: Any, kind: type[T], keys: Keys = ()) -> T:
    """If msgspec refuses a value, its parts are converted one by one to find the innermost mistake."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        for option in _options(kind):
            for key, part, part_kind in _parts(value, option, keys):
                convert(part, part_kind, (*keys, key))
        raise Mistake(keys, _problem(value, kind) or str(error)) from None


def _options(kind: Any) -> Iterator[Any]:
    """The types in a union, without their constraints."""
    if get_origin(kind) is Annotated:
        yield from _options(get_args(kind)[0])
    elif get_origin(kind) in (Union, UnionType):
        for option in get_args(kind):
            yield from _options(option)
    elif kind is not NoneType:
        yield kind


def _is_struct(kind: Any) -> bool:
    return hasattr(kind, "__struct_fields__")


def _toml_type(kind: Any) -> Any:
    origin = get_origin(kind) or kind
    if _is_struct(origin):
        return dict
    return list if origin in (tuple, set, frozenset) else origin


def _parts(value: Any, kind: Any, keys: Keys) -> Iterator[tuple[str | int, Any, Any]]:
    """The key, value and expected type of each entry of a table or list."""
    if _toml_type(kind) is not type(value):
        return
    if _is_struct(kind):
        fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
        for key, part in value.items():
            if key not in fields:
                raise Mistake((*keys, key), f"unknown key: {suggestion(key, fields)}")
            yield key, part, fields[key].type
        if missing := [key for key, field in fields.items() if field.required and key not in value]:
            raise Mistake(keys, f"add `{missing[0]}`")
    elif isinstance(value, dict):
        for key, part in value.items():
            yield from zip((key, key), (key, part), get_args(kind), strict=False)
    elif isinstance(value, list):
        yield from ((place, part, get_args(kind)[0]) for place, part in enumerate(value))


def _problem(value: Any, kind: Any) -> str | None:
    """None where msgspec's message is the best one, as when a Struct's own check failed."""
    options = list(_options(kind))
    choices = [choice for option in options if get_origin(option) is Literal for choice in get_args(option)]
    if choices and all(isinstance(choice, str) for choice in choices):
        return f"{value!r} is unknown: {suggestion(str(value), choices)}"
    if choices:
        return f"expected {' or '.join(map(repr, choices))} with no quotes, got {value!r}"
    types = list(map(_toml_type, options))
    expected = " or ".join(_WORDS.get(option) or str(option) for option in types)
    if type(value) in (int, float) and (type(value) in types or float in types):
        return f"expected {expected} that is {_bounds(kind)}, got {value}"
    if type(value) not in types:
        return f"expected {expected}, got {_WORDS.get(type(value), 'a date or time')}"
    return None


def _bounds(kind: Any) -> str:
    if not isinstance(kind, msgspec.Meta):
        return "".join(map(_bounds, get_args(kind)))
    limits = {word: getattr(kind, name) for name, word in _BOUNDS.items()}
    return " and ".join(f"{word} {limit:g}" for word, limit in limits.items() if limit is not None)


def _quoted(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key) else repr(key)


def _line_of(keys: Keys, text: str) -> int:
    """tomli keeps no positions, so find the shortest beginning of the file that has these keys."""
    lines = text.split("\n")

    def has_keys(count: int) -> bool:
        try:
            node: Any = tomli.loads("\n".join(lines[:count]))
            for key in keys:
                node = node[key]
        except tomli.TOMLDecodeError:  # cut within a value of several lines
            return has_keys(count + 1)
        except LookupError:
            return False
        return True

    return bisect_left(range(len(lines)), True, key=has_keys)
