"""Progress of long work, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the work just done. Quick work shows nothing."""
    pause_s = 0.5 if sys.stderr.isatty() else 10.0  # a log file needs few lines
    layout = "{desc}: {percentage:3.0f}% |{bar:24}| {elapsed}, {remaining} left"
    with tqdm(
        desc=title, total=total, leave=False, delay=pause_s, mininterval=pause_s, bar_format=layout
    ) as bar:
        yield bar.update
