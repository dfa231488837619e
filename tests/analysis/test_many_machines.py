"""Results do not depend on where, or by how many workers, they are computed."""

import multiprocessing
import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import spikeport
from spikeport.parallel import executor_for, in_order
from tests.support import TRAINED, figures_of

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
ANALOG = {"profile": "brainscales2", "chips": 40, "cross_check": 0}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as own:
        yield own


@pytest.fixture(scope="module")
def local(trained, yin_yang):
    return figures_of(spikeport.validate(trained, yin_yang, **ANALOG).to_dict())


class DiesOnce(WorkerPlugin):
    """Kills the first worker that starts a task, with no chance to hand it back."""

    def __init__(self, marker):
        self.marker = marker

    def transition(self, key, start, finish, **details):
        if finish == "executing" and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)


def test_any_executor_gives_the_local_result(trained, yin_yang, local):
    spawn = multiprocessing.get_context("spawn")
    for pool in (ThreadPoolExecutor(3), ProcessPoolExecutor(2, spawn)):
        with pool:
            report = spikeport.validate(trained, yin_yang, executor=pool, **ANALOG)
        assert figures_of(report.to_dict()) == local


def test_a_cluster_gives_it_even_when_a_worker_is_killed(
    cluster, trained, yin_yang, local, tmp_path
):
    with Client(cluster, set_as_default=False) as client:
        client.register_plugin(DiesOnce(tmp_path / "killed"), name="dies")
        report = spikeport.validate(
            trained, yin_yang, scheduler=cluster.scheduler_address, **ANALOG
        )
        client.unregister_worker_plugin("dies")
    assert (tmp_path / "killed").exists()
    assert figures_of(report.to_dict()) == local


@pytest.mark.parametrize(
    "command",
    [
        ("compare", "--profiles", "lif,dynap-se2,xylo-audio2"),
        ("tune", "--profile", "loihi1", "--min-agreement", 0.9, "--plain"),
    ],
)
def test_compare_and_tune_on_a_cluster(command, cluster, run, data_file):
    arguments = (command[0], TRAINED, data_file, *command[1:], "--json")
    here, there = run(*arguments), run(*arguments, "--scheduler", cluster.scheduler_address)
    assert (here.status, there.status) == (0, 0)
    assert figures_of(there.json) == figures_of(here.json)


def test_a_cluster_that_is_gone(run, data_file, monkeypatch):
    with LocalCluster(n_workers=0, **LOOPBACK) as own:
        arguments = ("validate", TRAINED, data_file, "--scheduler", own.scheduler_address)
        monkeypatch.setattr("spikeport.parallel._CONNECT_TIMEOUT_S", 1)
        run(*arguments).refused("has no worker", "dask worker")
    run(*arguments).refused("No Dask scheduler answers")


@pytest.mark.parametrize("leaving", ["worker", "scheduler"])
def test_a_run_ends_when_its_last_worker_or_its_scheduler_leaves(leaving, monkeypatch):
    monkeypatch.setattr("spikeport.parallel._WORKERLESS_S", 1)
    monkeypatch.setattr("spikeport.parallel._CONNECT_TIMEOUT_S", 2)
    with LocalCluster(n_workers=1, processes=False, protocol="tcp://", **LOOPBACK) as cluster:

        def tasks():
            yield int
            cluster.scale(0) if leaving == "worker" else cluster.close()
            yield from [partial(time.sleep, 0.2)] * 8

        with (
            pytest.raises(spikeport.InputError, match="has no worker"),
            executor_for(None, cluster.scheduler_address) as executor,
        ):
            list(in_order(tasks(), executor))
