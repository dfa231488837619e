"""The error for bad input, and the pieces of its messages."""

from typing import Any

_LISTED = 8


class InputError(ValueError):
    """A file, some data or an argument cannot be used. Commands exit with status 2."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote."""
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__


def listed(items: Any) -> str:
    """The first few of some names or numbers, for a message."""
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return ", ".join(str(item)[:60] for item in items[:_LISTED]) + more
