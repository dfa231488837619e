"""Work that goes on beside the caller's."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import TypeVar

from snn_base.compiled import thread_count

T = TypeVar("T")


@contextmanager
def meanwhile(work: Callable[[Callable[[], None]], T]) -> Iterator[Future[T]]:
    """Do `work` on a thread of its own. It gets a function to call now and then, which ends it
    once the block has been left. Leaving waits for that, except on Ctrl-C."""
    future: Future[T] = Future()
    left = threading.Event()

    def end_if_left() -> None:
        if left.is_set():
            raise CancelledError

    def run() -> None:
        try:
            future.set_result(work(end_if_left))
        except BaseException as error:
            future.set_exception(error)

    (thread := threading.Thread(target=run, daemon=True)).start()
    try:
        yield future
    except Exception:
        left.set()
        thread.join()
        raise
    finally:
        left.set()


@contextmanager
def started(work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Yields a function that gives the result. With only one thread, that is `work` itself."""
    if thread_count() == 1:
        yield work
        return
    with meanwhile(lambda _: work()) as future:
        yield future.result
