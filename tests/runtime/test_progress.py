import io

import pytest
from recurtrees._runtime.execution import Execution


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_gets_a_bar(monkeypatch, is_terminal):
    from tqdm import tqdm

    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    with Execution(progress=True).job(3, "Working") as running:
        assert isinstance(getattr(running.advance, "__self__", None), tqdm) == is_terminal
