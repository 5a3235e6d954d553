"""The one error type for bad input."""


class InputError(ValueError):
    """Something that the user supplied is wrong. The message says what, where and what to do, on one line."""
