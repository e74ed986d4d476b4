import pickle
import signal
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
import recurtrees as rt
from clusters import dask_client, process_pool
from recurtrees._runtime import distribute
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
            "dask": client.get_executor(),
        }


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("kind", ["none", "threads", "processes", "dask"])
def test_results_come_in_order_and_errors_reach_the_caller(executors, kind):
    done = []
    assert map_tasks(executors[kind], square, (len, {"a": 1}), TASKS, done.append) == SQUARES
    assert sorted(done) == SQUARES
    assert map_tasks(executors[kind], square, None, []) == []
    with pytest.raises(KeyError):
        map_tasks(executors[kind], fail, None, TASKS)


@pytest.mark.parametrize("kind", ["processes", "dask"])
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
            if function is distribute._with_file:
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
    assert map_tasks(client.get_executor(), square_or_exit, marker, TASKS) == SQUARES
    assert marker.exists()


def test_data_is_sent_again_when_its_only_holder_is_lost(tmp_path):
    marker = tmp_path / "ended"
    with dask_client(workers=1) as client:
        assert map_tasks(client.get_executor(), square_or_exit, marker, TASKS) == SQUARES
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


def test_a_dask_client_is_not_an_executor(client):
    with pytest.raises(rt.DataError, match="get_executor"):
        map_tasks(client, square, None, TASKS)


@pytest.mark.parametrize("kind", ["processes", "dask"])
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
