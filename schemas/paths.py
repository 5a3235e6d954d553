"""Finds values in a payload, by JSONPath (RFC 9535) or by a dotted path such as `tags.unit`."""

import re
from functools import cache
from typing import Any

import jsonpath_rfc9535 as jsonpath

from ..common.error_text import listing
from ..common.errors import InputError

ABSENT: Any = object()  # the payload has nothing at the path, not even null
_JSONPATH = re.compile(r"\$($|[.\[])")
_NAMING_KEY = re.compile(r"(name|type|kind|sensor|channel|axis|tag)(_?id)?$", re.IGNORECASE)
_INTO_LIST = re.compile(r"[*\[]|(^|\.)\d+(\.|$)")
_compile = cache(jsonpath.compile)


def check_path(path: str) -> None:
    try:
        if _JSONPATH.match(path):
            _compile(path)
    except jsonpath.JSONPathError as error:
        raise ValueError(f"{path!r} is not valid JSONPath: {error}") from None


def may_enter_list(path: str) -> bool:
    """Whether it could pick a list's items, and not only the list as a whole."""
    return bool(_INTO_LIST.search(path))


def find(document: Any, path: str, pick: int | None = 0) -> Any:
    """The value at `path`. Of several JSONPath matches, give the one at `pick`, or with None all."""
    if (isinstance(document, dict) and path in document) or not _JSONPATH.match(path):
        return _find_dotted(document, path)
    try:
        matches = iter(_compile(path).finditer(document))
        if (first := next(matches, None)) is None:
            return ABSENT
        is_numbered = any(isinstance(key, str) and key.isdecimal() for key in first.location)
        nodes = [first] if pick == 0 and not is_numbered else [first, *matches]
    except (jsonpath.JSONPathError, TypeError, ValueError) as error:
        raise InputError(f"`{path}` can't be applied to this payload ({type(error).__name__})") from None
    if is_numbered:
        nodes.sort(key=lambda node: [_number_order(key) for key in node.location if str(key).isdecimal()])
    if pick is None and (len(nodes) > 1 or isinstance(nodes[0].value, int | float)):
        return [node.value for node in nodes]
    return nodes[pick or 0].value


def as_list(node: Any) -> Any:
    """A map whose keys are all numbers stands for a list, in the order of those numbers."""
    if isinstance(node, dict) and all(str(key).isdecimal() for key in node):
        return [node[key] for key in sorted(node, key=_number_order)]
    return node


def _number_order(key: str | int) -> tuple[int, str]:
    digits = str(key).lstrip("0")
    return len(digits), digits


def _find_dotted(node: Any, path: str) -> Any:
    if isinstance(node, dict) and path in node:
        return node[path]
    key, _, rest = path.partition(".")
    if key == "*" and isinstance(items := as_list(node), list):
        return _find_in_each(items, rest) if rest else items
    if isinstance(node, list) and key.isdecimal() and int(key) < len(node):
        return _find_dotted(node[int(key)], rest) if rest else node[int(key)]
    return _find_dotted(node[key], rest) if isinstance(node, dict) and key in node else ABSENT


def _find_in_each(items: list[Any], path: str) -> Any:
    _require_one_sensor(items)
    found = [_find_dotted(item, path) for item in items]
    if found and all(value is ABSENT for value in found):
        return ABSENT
    return [None if value is ABSENT else value for value in found]


def _require_one_sensor(items: list[Any]) -> None:
    """Refuse a list whose items name several sensors, as their samples would be mixed into one signal."""
    if not items or not isinstance(items[0], dict):
        return
    for key in items[0]:
        if isinstance(key, str) and _NAMING_KEY.search(key):
            values = (item.get(key) for item in items if isinstance(item, dict))
            names = sorted({value for value in values if isinstance(value, str | int)}, key=str)
            if 1 < len(names) <= len(items) / 2:
                raise InputError(
                    f"the list mixes items whose `{key}` is {listing(map(str, names))}: pick one kind with "
                    f"JSONPath, as in $.LIST[?@.{key}=={names[0]!r}].VALUE"
                )
