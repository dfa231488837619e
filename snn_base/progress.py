"""Progress of long work, on standard error."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_QUICK_S, _LOG_PAUSE_S = 0.5, 10.0  # a log file needs few lines
_GAP_S = 5.0  # pieces of work that are closer together are one wait to the user
_BAR = "{desc}: {percentage:3.0f}% |{bar:24}| {elapsed}, {remaining} left"


class _Silence:
    """When something was last shown, or the wait began, and when the last piece of work ended."""

    since_s = ended_s = -_GAP_S


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the work just done. Without a `total`, only the time shows.

    Quick work shows nothing. A thread draws, so the time goes on during a long step of the work.
    """
    pause_s, now_s = _QUICK_S if sys.stderr.isatty() else _LOG_PAUSE_S, time.monotonic()
    if now_s > _Silence.ended_s + _GAP_S:
        _Silence.since_s = now_s
    done, ended, lock = 0, threading.Event(), threading.Lock()
    layout = "{desc}: {elapsed} so far" if total is None else _BAR
    settings = {"leave": False, "delay": _QUICK_S / 2, "mininterval": 0, "miniters": 0}
    if not sys.stderr.isatty():  # a log has no cursor to move between the lines of nested bars
        settings["position"] = 0

    def advance(count: int) -> None:
        nonlocal done
        with lock:
            done += count

    def draw(wait_s: float) -> None:
        while not ended.wait(wait_s):
            bar.update(done - bar.n)
            _Silence.since_s, wait_s = time.monotonic(), pause_s

    first_s = max(_Silence.since_s + pause_s - now_s, _QUICK_S)
    with tqdm(desc=title, total=total, bar_format=layout, smoothing=0, **settings) as bar:
        (drawer := threading.Thread(target=draw, args=(first_s,), daemon=True)).start()
        try:
            yield advance
        finally:
            ended.set()
            drawer.join()
            _Silence.ended_s = time.monotonic()
