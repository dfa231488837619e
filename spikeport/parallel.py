"""Run independent tasks here, or on any `concurrent.futures.Executor`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import TypeVar

from spikeport.errors import InputError, first_line

T = TypeVar("T")

# Each waiting task holds a chunk of data, so their number bounds the memory.
_IN_FLIGHT = 32
_CONNECT_TIMEOUT_S = 10


@contextmanager
def executor_for(executor: Executor | None, scheduler: str | None) -> Iterator[Executor | None]:
    """The user's own executor, or one on the Dask cluster at `scheduler`."""
    if scheduler is None:
        yield executor
        return
    if executor is not None:
        raise InputError("Give an executor or a scheduler's address, not both.")
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError(
            '--scheduler needs Dask. Install it with: pip install "dask[distributed]"'
        ) from None
    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({first_line(error)}). Start one with "
            "`dask scheduler`, or leave --scheduler out."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_S)
            yield client.get_executor(pure=False)
        except (TimeoutError, KilledWorker) as error:
            raise InputError(
                f"The cluster at {scheduler} has no worker that can do the job "
                f"({first_line(error)}). Start some with `dask worker {scheduler}`, where "
                "Spikeport is installed."
            ) from None


def in_order(tasks: Iterable[Callable[[], T]], executor: Executor | None) -> Iterator[T]:
    """The tasks' results in their own order, so that sums do not depend on the workers.

    Without an executor they run one after another, each spreading its kernels over the cores.
    """
    if executor is None:
        yield from (task() for task in tasks)
        return
    waiting: deque[Future[T]] = deque()
    try:
        for task in tasks:
            waiting.append(executor.submit(task))
            if len(waiting) == _IN_FLIGHT:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
