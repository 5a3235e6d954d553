"""What the name of an engine, a channel or a reading may be."""

import re
from functools import lru_cache

from ..common.errors import InputError
from .limits import MAX_NAME_LENGTH

# Names go into topics, and a broker may disconnect a client whose topic has a control character or a
# Unicode noncharacter (MQTT 5, section 1.5.4).
_LAST_OF_EACH_PLANE = "".join(chr(plane << 16 | low) for plane in range(17) for low in (0xFFFE, 0xFFFF))
_FORBIDDEN = re.compile(f"[\0-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_LAST_OF_EACH_PLANE}]")


def has_forbidden_character(text: str) -> bool:
    return not text.isprintable() and _FORBIDDEN.search(text) is not None


def is_name(text: str) -> bool:
    return 0 < len(text) <= MAX_NAME_LENGTH and not has_forbidden_character(text)


@lru_cache(maxsize=2**16)  # each message has its names checked
def check_name(text: str) -> None:
    if not is_name(text):
        raise InputError(
            f"engine and channel names need 1 to {MAX_NAME_LENGTH} characters and no control character, "
            f"unlike {text[:40]!r}"
        )
