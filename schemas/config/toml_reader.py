"""Reads TOML into Structs, and reports a mistake with its line, its key and the likely fix."""

import re
import tomllib
from bisect import bisect_left
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from ...common.error_text import suggestion
from ...common.errors import InputError

T = TypeVar("T")
Keys = tuple[str | int, ...]

_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text in quotes",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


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
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else ""
        odd = re.search(r"[“”‘’`]", line)
        if odd:
            fix = f"retype the line without the character {odd[0]!r}"
        elif "\\" in line:
            fix = "write paths with / or in 'single quotes'"
        else:
            fix = 'TOML wants key = "text" or key = 1.5, each key once, and quotes around a name with spaces'
        raise InputError(f"{error}: {fix}") from None


def convert(document: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        # msgspec's own message leaves out the keys of tables, which are the user's names for things.
        keys, problem = _misnamed(document, inspect.type_info(kind), ()) or _refused(document, kind, error)
        raise Mistake(keys, problem) from None


def _misnamed(value: Any, kind: inspect.Type, keys: Keys) -> tuple[Keys, str] | None:
    """The first key or keyword that is not one of those allowed."""
    parts: list[tuple[str | int, Any, inspect.Type]] = []
    if isinstance(kind, inspect.UnionType):
        return next(filter(None, (_misnamed(value, option, keys) for option in kind.types)), None)
    if isinstance(kind, inspect.LiteralType) and value not in kind.values:
        if all(isinstance(choice, str) for choice in kind.values):
            return keys, f"{value!r} is unknown: {suggestion(str(value), map(str, kind.values))}"
        return keys, f"expected {' or '.join(map(repr, kind.values))} with no quotes, got {value!r}"
    if isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        for key in value.keys() - fields:
            return (*keys, key), f"unknown key: {suggestion(key, fields)}"
        parts = [(key, item, fields[key]) for key, item in value.items()]
    elif isinstance(kind, inspect.DictType) and isinstance(value, dict):
        parts = [(key, key, kind.key_type) for key in value]
        parts += [(key, item, kind.value_type) for key, item in value.items()]
    elif isinstance(kind, inspect.CollectionType) and isinstance(value, list):
        parts = [(place, item, kind.item_type) for place, item in enumerate(value)]
    return next(filter(None, (_misnamed(item, inner, (*keys, key)) for key, item, inner in parts)), None)


def _refused(document: Any, kind: type, error: msgspec.ValidationError) -> tuple[Keys, str]:
    """Follow the error's path. Where that hides a table's key, find the entry that gives the same error."""
    problem, _, path = str(error).partition(" - at `$")
    keys, node = [], document
    for name, place in re.findall(r"\.(\w+)|\[(\d+|\.\.\.)\]", path):
        if place == "...":
            entries = dict(node)
            for name in entries:
                node.clear()
                node[name] = entries[name]
                if _error_of(document, kind) == str(error):
                    break
        keys.append(name or int(place))
        node = node[keys[-1]]
    problem = re.sub(r"`([a-z |]+)`", _in_words, problem) if problem.startswith("Expected") else problem
    return tuple(keys), problem.replace("Expected", "expected").replace(
        "Object missing required field", "add"
    )


def _error_of(document: Any, kind: type) -> str | None:
    try:
        msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        return str(error)
    return None


def _in_words(types: re.Match[str]) -> str:
    return " or ".join(_WORDS.get(name, name) for name in types[1].split(" | ") if name != "null")


def _quoted(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key) else repr(key)


def _line_of(keys: Keys, text: str) -> int:
    """tomllib keeps no positions, so find the shortest beginning of the file that has these keys."""
    lines = text.split("\n")

    def has_keys(count: int) -> bool:
        try:
            node: Any = tomllib.loads("\n".join(lines[:count]))
            for key in keys:
                node = node[key]
        except tomllib.TOMLDecodeError:  # cut within a value of several lines
            return has_keys(count + 1)
        except LookupError:
            return False
        return True

    return bisect_left(range(len(lines)), True, key=has_keys)
