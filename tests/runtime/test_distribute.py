import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
import recurtrees as rt
from clusters import dask_client, process_pool
from recurtrees._runtime import memory
from recurtrees._runtime.distribute import keeping, map_tasks
from workers import Witness, aligned, fail, square, square_or_exit

TASKS = range(8)
SQUARES = [task**2 for task in TASKS]


@pytest.fixture(scope="module")
def client():
    with dask_client() as client:
        yield client


@pytest.fixture(scope="module")
def executors(client):
    with ThreadPoolExecutor(2) as threads, process_pool() as processes:
        yield {
            "none": None,
            "threads": threads,
            "processes": processes,
            "dask": client,
            "dask executor": client.get_executor(),
        }


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("kind", ["none", "threads", "processes", "dask", "dask executor"])
def test_results_come_in_order_and_errors_reach_the_caller(executors, kind):
    done = []
    assert map_tasks(executors[kind], square, (len, {"a": 1}), TASKS, done.append) == SQUARES
    assert sorted(done) == SQUARES
    assert map_tasks(executors[kind], square, None, []) == []
    with pytest.raises(KeyError):
        map_tasks(executors[kind], fail, None, TASKS)


@pytest.mark.parametrize("kind", ["processes", "dask", "dask executor"])
def test_data_reaches_each_worker_once_and_is_released(executors, kind, tmp_path):
    shared = Witness(tmp_path)
    with keeping(executors[kind], shared):
        for _ in range(3):
            assert map_tasks(executors[kind], square, shared, TASKS) == SQUARES
    received = shared.processes("received")
    assert 1 <= len(received) == len(set(received))
    assert eventually(lambda: shared.processes("dropped") == received)


def test_workers_without_the_temporary_folder_still_get_the_data():
    class OtherMachine(Executor):
        def submit(self, function, *arguments):
            if isinstance(arguments[0], str):
                arguments = (arguments[0] + "-elsewhere", *arguments[1:])
            future = Future()
            try:
                future.set_result(function(*pickle.loads(pickle.dumps(arguments))))
            except Exception as error:
                future.set_exception(error)
            return future

    assert map_tasks(OtherMachine(), pow, 2, TASKS) == [2**task for task in TASKS]


def test_a_lost_dask_worker_changes_nothing(client, tmp_path):
    marker = tmp_path / "ended"
    assert map_tasks(client, square_or_exit, marker, TASKS) == SQUARES
    assert marker.exists()


def test_data_is_sent_again_when_its_only_holder_is_lost(tmp_path):
    marker = tmp_path / "ended"
    with dask_client(workers=1) as client:
        assert map_tasks(client, square_or_exit, marker, TASKS) == SQUARES
    assert marker.exists()


def test_ctrl_c_cancels_the_tasks_not_yet_begun():
    begun, interrupted = [], threading.Event()

    def interrupt(_, task):
        begun.append(task)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        interrupted.wait(30)

    with ThreadPoolExecutor(1) as executor:
        executor.submit(time.sleep, 0.2)
        with pytest.raises(KeyboardInterrupt):
            map_tasks(executor, interrupt, None, TASKS)
        interrupted.set()
    assert begun == [0]


def test_only_executors_and_clients_are_taken():
    with pytest.raises(rt.DataError, match="Executor or a Dask Client, not int"):
        map_tasks(4, square, None, TASKS)


@pytest.mark.parametrize("kind", ["none", "threads", "processes", "dask", "dask executor"])
def test_warnings_reach_the_caller(executors, kind):
    for _ in range(2):
        with pytest.warns(rt.DataWarning, match="from a worker"):
            map_tasks(executors[kind], warnings.warn, "from a worker", [rt.DataWarning] * 3)


def test_a_dask_executor_keeps_to_its_workers(client):
    address, pid = min(client.run(os.getpid).items())
    executor = client.get_executor(workers=[address])
    assert set(map_tasks(executor, lambda _, task: os.getpid(), None, TASKS)) == {pid}


def test_dask_knows_the_size_of_the_data_and_keeps_it_between_rounds(client):
    shared = np.ones(1_000_000)
    with keeping(client, shared):
        map_tasks(client, square, shared, TASKS)
        client.amm.run_once()
        sizes = client.nbytes(summary=False)
        for keys in client.has_what().values():
            assert any(sizes[key] >= shared.nbytes for key in keys)


def test_a_dask_worker_heeds_its_memory_limit(client):
    limit = min(worker["memory_limit"] for worker in client.scheduler_info()["workers"].values())
    assert 0 < max(map_tasks(client, lambda *_: memory.available(), None, [0])) < limit


def test_a_cluster_without_workers_is_waited_for():
    with dask_client(workers=0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=50)
        assert map_tasks(client, square, None, TASKS) == SQUARES


FORKSERVER = """
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor
import recurtrees as rt
from recurtrees._runtime.distribute import map_tasks

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload([sys.argv[1]])
with ProcessPoolExecutor(1, mp_context=context) as pool:
    try:
        print(map_tasks(pool, getattr, rt.datasets.cgd(), ["intervals"])[0].height)
    except rt.DataError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a fork server is always refused")
@pytest.mark.parametrize(("preloaded", "outcome"), [("recurtrees", "203"), ("cohort", "spawn")])
def test_a_fork_server_works_unless_it_has_run_polars(tmp_path, preloaded, outcome):
    (tmp_path / "cohort.py").write_text("import recurtrees as rt\ndata = rt.datasets.cgd()\n")
    command = [sys.executable, "-c", FORKSERVER, preloaded]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert outcome in done.stdout, done.stderr


@pytest.mark.parametrize("kind", ["processes", "dask", "dask executor"])
def test_arrays_arrive_aligned_as_rust_needs_them(executors, kind):
    arrays = np.ones(3, np.uint8), np.ones(5), np.ones(70_001, np.uint8), np.ones(70_000)
    [(on_the_worker, returned)] = map_tasks(executors[kind], aligned, arrays, [arrays])
    assert all(on_the_worker)
    assert all(array.flags.aligned for array in returned)


def test_frames_are_not_sent_to_forked_workers():
    with (
        ProcessPoolExecutor(1, mp_context=get_context("fork")) as forked,
        pytest.raises(rt.DataError, match="spawn"),
    ):
        map_tasks(forked, square, (1, rt.datasets.bladder()), TASKS)
