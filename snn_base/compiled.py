"""How loops are compiled and spread over threads.

Loops release the GIL and run on plain Python threads. Numba's own pools would abort the
process after a fork (OpenMP) or when two callers overlap (workqueue).
"""

import ctypes
import logging
import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import get_cython_function_address
from threadpoolctl import ThreadpoolController

from snn_base.collecting import uncollected

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

COMPILING = "Compiling loops that no earlier run needed. That takes some seconds; they are kept."
_NOT_KEPT = (
    "Compiling loops, which takes some seconds. To keep them for later runs, set NUMBA_CACHE_DIR "
    "to a folder that can be written."
)
_TILE_VALUES = 100_000  # so that a tile and what is made from it stay in the cache
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Sums may be reordered so that they vectorise; infinities keep their meaning.
_OPTIONS["fastmath"] = {"reassoc", "contract", "nsz"}
# Otherwise a call finds whichever copy of a loop was loaded first, and copies round
# differently: a fresh process and one with a cache would disagree in the last bits.
_OPTIONS["forceinline"] = True

_worker = threading.local()
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []  # an entry a caller of `serial_blas`


def compiled(function: F) -> F:
    """Compile on first use, and keep the machine code on disk where that is possible."""
    function.__qualname__ += f"_{_checksum(function.__module__):08x}"  # names its files there
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no writable cache folder
        _Compiling.message = _NOT_KEPT
        return cast(F, numba.njit(**_OPTIONS)(function))


@cache
def _checksum(module: str) -> int:
    """Of a module's text, and of the text of every module whose compiled parts it imports.

    Numba watches only a loop's own file, so after an update it would run the old parts.
    """
    found = sys.modules[module]
    parts = (each for each in vars(found).values() if type(each).__module__.startswith("numba."))
    others = {part.__module__ for part in parts if hasattr(part, "__wrapped__")} - {module}
    text = Path(found.__file__ or "").read_bytes()
    return zlib.crc32(text + repr(sorted(map(_checksum, others))).encode())


def inner(function: F) -> F:
    """A part of other loops, which makes no array and which Python cannot call.

    It needs no wrapper and no reference counts, which spares much compiling and running.
    """
    return cast(F, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def strict(function: F) -> F:
    """Like `inner`, but each operation is rounded as written, with none reordered or fused."""
    options = _OPTIONS | {"fastmath": False}
    return cast(F, numba.njit(no_cpython_wrapper=True, _nrt=False, **options)(function))


def aligned(count: int, dtype: Any) -> Any:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = np.dtype(dtype).itemsize
    spare = np.empty(count + 64 // size, dtype)
    return spare[-spare.ctypes.data % 64 // size :][:count]


def thread_count() -> int:
    """`SPIKEPORT_THREADS` if it is a positive number, else the cores that we may use."""
    chosen = os.environ.get("SPIKEPORT_THREADS", "")
    return int(chosen) if chosen.isdecimal() and int(chosen) else numba.config.NUMBA_NUM_THREADS


def in_threads(work: Callable[[slice], T], count: int, grain: int) -> list[T]:
    """Call `work` on consecutive slices of `grain` items, and return the results in order.

    The slices do not depend on the number of threads, so neither do the results.
    """
    parts = [slice(start, min(start + grain, count)) for start in range(0, count, grain)]
    if len(parts) < 2 or getattr(_worker, "active", False):
        return [work(part) for part in parts]
    pool = ThreadPoolExecutor(thread_count(), initializer=setattr, initargs=(_worker, "active", 1))
    try:
        with serial_blas():
            return list(pool.map(work, parts))
    finally:
        pool.shutdown(cancel_futures=True)


def in_columns(work: Callable[[slice], T], matrix: Any) -> list[T]:
    """`in_threads` over tiles of a matrix's columns."""
    return in_threads(work, matrix.shape[1], max(64, _TILE_VALUES // max(len(matrix), 1)))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: ours do the spreading, and its rounding depends on their number.

    The limit is process-wide, so of overlapping callers the last one to leave lifts it.
    """
    with _blas_lock:
        _blas_limits.append(
            _blas_limits[0] if _blas_limits else _blas().limit(limits=1, user_api="blas")
        )
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it brings a second BLAS, which must be loaded to be found)

    return ThreadpoolController()


def cholesky_in_place(matrix: Any) -> Any:
    """Turn the upper triangle of a contiguous float64 matrix into its Cholesky factor.

    NumPy's spends twice as long on copies as on the factor, and SciPy's holds the GIL.
    """
    size, status = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int(0)
    if len(matrix):
        _potrf()(b"L", size, matrix.ctypes.data, size, ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return matrix


@cache
def _potrf() -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf")
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_void_p] * 4)(address)


class _Compiling(event.Listener):  # type: ignore[misc]
    """Says once that our loops are compiled. Numba compiles in one thread at a time."""

    message, said, depth, pause = COMPILING, False, 0, ExitStack()

    def on_start(self, started: Any) -> None:
        self.depth += 1
        if started.data["dispatcher"].targetoptions.get("fastmath") == _OPTIONS["fastmath"]:
            self.pause.enter_context(uncollected())
            if not self.said:
                self.said = True
                logging.getLogger("spikeport").info(self.message)

    def on_end(self, ended: Any) -> None:
        self.depth -= 1
        if not self.depth:
            self.pause.close()


event.register("numba:compile", _Compiling())
