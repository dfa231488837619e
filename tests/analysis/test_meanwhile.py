import threading
import time

import pytest

from snn_base.background import meanwhile


def test_the_work_runs_beside_the_block_and_its_error_reaches_the_caller():
    both = threading.Barrier(2, timeout=10)
    with meanwhile(lambda poll: 1 / (both.wait() * 0)) as future:
        both.wait()
        with pytest.raises(ZeroDivisionError):
            future.result()


def test_an_error_in_the_block_ends_the_work_first():
    def endless(poll):
        while True:
            poll()
            time.sleep(0.01)

    with pytest.raises(KeyError), meanwhile(endless) as future:
        raise KeyError
    assert future.done()
