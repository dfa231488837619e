import threading
import time

import pytest

from snn_base.background import meanwhile, started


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


@pytest.mark.parametrize("threads", [1, 2])
def test_started_work_takes_a_thread_only_if_there_are_several(threads, monkeypatch):
    monkeypatch.setenv("SPIKEPORT_THREADS", str(threads))
    with started(threading.get_ident) as result:
        assert (result() == threading.get_ident()) == (threads == 1)
