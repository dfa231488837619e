"""Runs a command, and turns what it raises into one line and an exit status."""

import atexit
import ctypes
import gc
import io
import logging
import os
import platform
import sys
import warnings
from typing import Any

import typer

import spikeport
from snn_base.collecting import Modules, importing
from spikeport.cli.commands import build_app
from spikeport.errors import SpikeportWarning, first_line

_BAD_INPUT = ("InputError", "NetworkError", "ProfileError", "MappingError", "SimulationError")
STATUSES = {"ToleranceError": 1, "DoesNotFitError": 3, "CrossCheckError": 4}
STATUSES |= dict.fromkeys(_BAD_INPUT, 2)
# Brian2 imports these if it can, only for its users' scripts and its own tests.
_NEEDLESS = ("pylab", "pytest")
_M_ARENA_MAX = -8  # as in malloc.h
_CLOSED_PIPE = 141  # as the shell reports it of any program


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        typer.echo(record.getMessage(), err=True)


def run(arguments: list[str] | None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal without µ must not end the run
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # or Python spends a third of a second collecting, on its way out
    if arguments is None:
        _own_the_process()
    log = logging.getLogger("spikeport")
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    with warnings.catch_warnings():
        warnings.simplefilter("always", SpikeportWarning)
        warnings.showwarning = _show_warning
        try:
            words = sys.argv[1:] if arguments is None else arguments
            with importing():
                app = build_app(words)
            app(words, prog_name="spikeport")
        except SystemExit as stop:
            if stop.code in (None, 0) or (isinstance(stop.code, int) and stop.code > 1):
                raise
            # Typer ends with 1 on an EOFError or a closed pipe, but 1 means a broken tolerance.
            cause: BaseException = stop
            while isinstance(cause, SystemExit | typer.Abort) and cause.__context__:
                cause = cause.__context__
            _fail_on(cause)
        except Exception as error:
            _fail_on(error)


def _own_the_process() -> None:
    """Settings that a library must leave to its user."""
    sys.modules.update({name: None for name in _NEEDLESS if name not in sys.modules})  # type: ignore[misc]
    Modules.frozen = True
    if platform.libc_ver()[0] == "glibc":  # each thread would keep the memory that it has freed
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, max((os.cpu_count() or 1) // 2, 1))


def _fail_on(error: BaseException) -> None:
    if isinstance(error, BrokenPipeError):
        sys.exit(_CLOSED_PIPE)
    if isinstance(error, MemoryError):
        _fail("There is not enough memory. Try --limit, fewer --steps or a smaller network.", 2)
    for name, status in STATUSES.items() if isinstance(error, ValueError) else ():
        if isinstance(error, getattr(spikeport, name)):
            _fail(str(error), status)
    _fail(
        f"The command stopped on an unexpected {type(error).__name__} ({first_line(error)}). If "
        "your files are sound, the fault is Spikeport's: call the function of the same name from "
        "Python, and report its traceback.",
        2,
    )


def _show_warning(message: Any, *details: Any, **more: Any) -> None:
    typer.echo(f"Warning: {message}", err=True)


def _fail(message: str, status: int) -> None:
    typer.echo(f"Error: {' '.join(message.split())}", err=True)
    sys.exit(status)
