import sys

import pytest
import recurtrees as rt
from recurtrees import _native
from recurtrees._runtime import memory


def test_a_job_too_large_is_refused_with_advice(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 500_000_000)
    memory.require(499_000_000, "This fit", "Lower `chains`.")
    message = "This fit needs about 2.5 GB of memory, and 500 MB is available. Lower `chains`."
    with pytest.raises(rt.DataError, match=message):
        memory.require(2.5e9, "This fit", "Lower `chains`.")


def test_the_machine_has_some_memory_but_no_petabyte():
    assert 1e8 < memory.available() < 1e15


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_ulimit_counts():
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (_native.memory_now().mapped + 10**9, before[1]))
    try:
        with pytest.raises(rt.DataError, match="is available"):
            memory.require(10**9, "This fit", "Lower `chains`.")
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def test_an_endless_range_of_times_is_never_built():
    with pytest.raises(rt.DataError, match="100,000"):
        rt.datasets.cgd().person_periods(range(10**10))
