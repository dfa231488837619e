"""Pause Python's collector of cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """For importing and compiling, whose many new objects it would search again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Modules:
    """They stay, so no collection need search them. Only the process's owner may decide that."""

    frozen = False


@contextmanager
def importing() -> Iterator[None]:
    with uncollected():
        yield
        if Modules.frozen:
            gc.freeze()
