"""Brian2, imported without its side effects on the process."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

from simulator.program import SimulationError
from snn_base.collecting import importing


@contextmanager
def quietly() -> Iterator[None]:
    """Brian2 2.9 calls names that its parser has deprecated, thousands of times a run.

    Its generators also warn of synapses whose order matters, which is what some chips need.
    """
    generators = logging.getLogger("brian2.codegen.generators")
    with warnings.catch_warnings(), ExitStack() as restore:
        restore.callback(generators.setLevel, generators.level)
        generators.setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", category=DeprecationWarning)
        warnings.filterwarnings("ignore", module=r"brian2|pyparsing")
        yield


def _import() -> Any:
    hook, show = sys.excepthook, warnings.showwarning
    # Its Ctrl-C handler would end a run early without an error, and fails off the main thread.
    with quietly(), importing(), patch("signal.signal"):
        try:
            import brian2
        except (ImportError, AttributeError, OSError) as error:
            raise SimulationError(
                f"Brian2 cannot be imported ({error}). Reinstall Spikeport, which picks matching "
                "versions of Brian2 and NumPy, or pass --cross-check 0."
            ) from None
    sys.excepthook, warnings.showwarning = hook, show
    return brian2


b2 = _import()


@cache
def has_compiler() -> bool:
    logger = logging.getLogger("brian2")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        return bool(b2.CythonCodeObject.is_available())
    finally:
        logger.setLevel(level)


class VectorisedCode(b2.CythonCodeObject):  # type: ignore[misc, name-defined]
    """Brian2's Cython code without the branches that keep a compiler from using vectors.

    They check for exceptions, and cut conditions short. C rounds a quotient of integers towards
    zero, so the code must not use `//`.
    """

    def compile_block(self, block: str) -> Any:
        code = getattr(self.code, block, "")
        code = code.replace("cdivision=False", "cdivision=True, legacy_implicit_noexcept=True")
        setattr(self.code, block, code.replace(") and (", ") & (").replace(") or (", ") | ("))
        if self.compiler != "msvc":  # each pair of variables is checked for an overlap
            flags = ["-g0", "--param=vect-max-version-for-alias-checks=1000"]
            self.extra_compile_args: list[str] = [*self.extra_compile_args, *flags]
        return super().compile_block(block)


@contextmanager
def preferring(name: str, value: Any) -> Iterator[None]:
    """Set one of Brian2's preferences inside, and leave the user's own as it was."""
    chosen, b2.prefs[name] = b2.prefs[name], value
    try:
        yield
    finally:
        b2.prefs[name] = chosen


@contextmanager
def code_target(compiled: bool) -> Iterator[None]:
    """Use Cython or NumPy code inside."""
    target = "cython" if compiled and has_compiler() else "numpy"
    with preferring("codegen.target", target), quietly():
        yield
