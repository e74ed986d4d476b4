"""Shared data for a Dask cluster, by its public calls."""

import pickle
import sys
import threading
import time
import uuid
from concurrent.futures import CancelledError, Future
from itertools import cycle
from operator import attrgetter
from typing import IO, Any
from weakref import WeakValueDictionary

from recurtrees._runtime import memory
from recurtrees._runtime.courier import POLL_SECONDS, Courier, Work
from recurtrees._runtime.file_courier import FileCourier


def is_from_dask(value: object, kind: str) -> bool:
    """Whether it is of a class in `distributed`, which is not imported to find out."""
    package = sys.modules.get("distributed")
    return package is not None and isinstance(value, attrgetter(kind)(package))


class DaskCourier(Courier):
    """For a `Client`. Dask holds the data, and reruns the tasks of a worker that it loses."""

    def __init__(self, client: Any, shared: object) -> None:
        super().__init__(client, shared)
        self.held: list[Any] = []

    def _scatter(self) -> None:
        client = self.executor
        # Scattering fails without a worker, and an adaptive cluster starts one only for a task.
        demand = client.submit(int, pure=False)
        while not demand.done():
            time.sleep(POLL_SECONDS / 10)
        original = client.scatter(_Parcel.of(self.shared), hash=False)
        # Dask's memory manager drops replicas between rounds, so each worker has a key of its own.
        copies = {
            worker: client.submit(_same, original, **_preferring(worker))
            for worker in client.nthreads()
        }
        self.held = [original, *copies.values()]
        self.turns = cycle(copies.items() or [(None, original)])
        demand.release()

    def submit(self, work: Work) -> "Future[Any]":
        if not self.held or self.held[0].status != "finished":
            self._scatter()
        worker, copy = next(self.turns)
        future: Future[Any] = self.executor.submit(
            _with_parcels, _Parcel.of(work), copy, **_preferring(worker)
        )
        return future

    def result(self, future: "Future[Any]") -> Any:
        return future.result().opened()

    def recover(self, error: Exception) -> bool:
        return isinstance(error, CancelledError)

    def close(self) -> None:
        for future in self.held:
            future.release()


class DaskExecutorCourier(FileCourier):
    """For `client.get_executor()`, whose one public call is `submit`."""

    def dump(self, file: IO[bytes]) -> bool:
        file.write(_pickled(self.shared))
        return False

    def send(self, work: Work, argument: object) -> "Future[Any]":
        future: Future[Any] = self.executor.submit(
            _with_parcels, _Parcel.of(work), _Parcel.of(argument)
        )
        return future

    def result(self, future: "Future[Any]") -> Any:
        return future.result().opened()


class _Parcel:
    """Travels as one pickle. Dask would take containers apart, and deliver arrays misaligned."""

    def __init__(self, pickled: bytes, token: str) -> None:
        self._pickled: bytes | None = pickled
        self._contents: Any = None
        self._token, self._size, self._lock = token, len(pickled), threading.Lock()

    @staticmethod
    def of(contents: object) -> "_Parcel":
        return _Parcel(_pickled(contents), uuid.uuid4().hex)

    def opened(self) -> Any:
        with self._lock:
            if self._pickled is not None:
                self._contents, self._pickled = pickle.loads(self._pickled), None
        return self._contents

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            return _received, (self._pickled or _pickled(self._contents), self._token)

    def __sizeof__(self) -> int:
        """What Dask counts against a worker's memory."""
        return self._size


_parcels: WeakValueDictionary[str, _Parcel] = WeakValueDictionary()


def _received(pickled: bytes, token: str) -> _Parcel:
    """A worker that takes over another's task is sent that one's copy too, and keeps its own."""
    return _parcels.setdefault(token, _Parcel(pickled, token))


def _pickled(value: object) -> bytes:
    import cloudpickle  # type: ignore[import-untyped]

    return bytes(cloudpickle.dumps(value))


def _preferring(worker: str | None) -> dict[str, object]:
    return {"workers": worker, "allow_other_workers": worker is not None, "pure": False}


def _same(parcel: _Parcel) -> _Parcel:
    return parcel


def _with_parcels(work: _Parcel, argument: _Parcel) -> _Parcel:
    from distributed import get_worker

    with memory.limited(get_worker().memory_manager.memory_limit):
        return _Parcel.of(work.opened()(argument.opened()))
