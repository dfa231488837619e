"""Run independent tasks here, or on any `concurrent.futures.Executor`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from spikeport.errors import InputError, first_line

T = TypeVar("T")

# Each waiting task holds a chunk of data, so their number bounds the memory.
_IN_FLIGHT = 32
_CONNECT_TIMEOUT_S = 10
# A worker that dies is usually restarted, so a cluster may be without one for this long.
_WORKERLESS_S = 20
_POLL_S = 1.0


class _Cluster(Executor):
    """Dask keeps a task waiting for ever if there is no worker, so this watches for that."""

    def __init__(self, client: Any) -> None:
        self.client, self.executor = client, client.get_executor(pure=False)

    def submit(self, task: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self.executor.submit(task, *args, **kwargs)

    def result(self, future: Future[T]) -> T:
        try:
            while not future.done():
                with suppress(TimeoutError):
                    return future.result(_POLL_S)
                self.client.wait_for_workers(1, timeout=_WORKERLESS_S)
            return future.result()
        except TimeoutError:
            raise TimeoutError(f"it has had none for {_WORKERLESS_S} s") from None
        except (OSError, CancelledError) as error:
            raise TimeoutError(f"its scheduler is gone: {first_line(error)}") from None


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
            yield _Cluster(client)
        except (TimeoutError, KilledWorker) as error:
            raise InputError(
                f"The cluster at {scheduler} has no worker that can do the job "
                f"({first_line(error)}). Start some with `dask worker {scheduler}`, where "
                "Spikeport is installed."
            ) from None


def in_order(tasks: Iterable[Callable[[], T]], executor: Executor | None) -> Iterator[T]:
    """The tasks' results in their own order, so that sums do not depend on the workers.

    Without an executor they run one after another, each spreading its loops over the cores.
    """
    if executor is None:
        yield from (task() for task in tasks)
        return
    waiting: deque[Future[T]] = deque()
    result = executor.result if isinstance(executor, _Cluster) else lambda future: future.result()
    try:
        for task in tasks:
            waiting.append(executor.submit(task))
            if len(waiting) == _IN_FLIGHT:
                yield result(waiting.popleft())
        while waiting:
            yield result(waiting.popleft())
    finally:
        for future in waiting:
            future.cancel()
