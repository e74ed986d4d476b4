"""Functions that run in the tests' worker processes, which import them from here."""

import os
import time
from pathlib import Path


class Witness:
    """Shared data that leaves a file for each process that receives it and each that drops it."""

    def __init__(self, folder):
        self.folder, self.copy = Path(folder), None

    def __setstate__(self, state):
        self.folder = state["folder"]
        self.copy = f"{os.getpid()}-{time.monotonic_ns()}"
        (self.folder / f"received-{self.copy}").touch()

    def __del__(self):
        if self.copy:
            (self.folder / f"dropped-{self.copy}").touch()

    def processes(self, what):
        return sorted(path.name.split("-")[1] for path in self.folder.glob(f"{what}-*"))


def square(shared, task):
    time.sleep(0.01 * (task % 3))
    return task**2


def fail(shared, task):
    raise KeyError(task)


def exit_once(marker):
    """End this worker process, unless another has been ended already."""
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return
    os._exit(1)


def square_or_exit(marker, task):
    if task == 3:
        exit_once(marker)
    return square(marker, task)


def run_then(function, afterwards, *arguments):
    result = function(*arguments)
    afterwards()
    return result


def aligned(shared, task):
    return [array.flags.aligned for array in (*shared, *task)], task
