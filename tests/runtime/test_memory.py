import pytest
import recurtrees as rt
from recurtrees._runtime import memory


def test_a_job_too_large_is_refused_with_advice(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 500_000_000)
    memory.require(499_000_000, "This fit", "Lower `chains`.")
    message = "This fit needs about 2.5 GB of memory, and 500 MB is available. Lower `chains`."
    with pytest.raises(rt.DataError, match=message):
        memory.require(2.5e9, "This fit", "Lower `chains`.")


def test_the_machine_has_some_memory_but_no_petabyte():
    assert 1e8 < memory.available() < 1e15
