"""Runs the examples of a released manual, unchanged, on the installed package.

    python benches/released_manual.py [COMMIT] [PAGE ...]

It takes the pages from git, so it needs a clone with history.
"""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

RELEASE = "e55a869"
ROOT = Path(__file__).parent.parent

commit, *pages = sys.argv[1:] or [RELEASE]
with tempfile.TemporaryDirectory() as folder:
    archive = Path(folder, "manual.tar")
    files = ["README.md", "docs", "tests/test_docs.py"]
    subprocess.run(["git", "archive", "-o", archive, commit, *files], cwd=ROOT, check=True)
    with tarfile.open(archive) as manual:
        manual.extractall(folder, filter="data")
    test = "tests/test_docs.py::test_examples_run"
    chosen = [f"{test}[{page}]" for page in pages] or [test]
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", *chosen], cwd=folder).returncode
sys.exit(status)
