"""Writes a saved model of each kind, with its predictions, for later releases to open.

    PYTHONPATH=tests python tests/storage/write_fixtures.py

Files that exist are kept: a released format's fixtures must never change.
"""

from pathlib import Path

from every_model import FITTERS, TIMES, fit, patients
from recurtrees.storage.container import FORMAT

folder = Path(__file__).parent / "fixtures" / f"format-{FORMAT}"
folder.mkdir(parents=True, exist_ok=True)
for kind in FITTERS:
    path = folder / f"{kind}.rt"
    if not path.exists():
        model, subjects = fit(kind), patients(4).drop("exit", "died")
        model.save(path)
        predicted = model.predict(subjects, TIMES).select("id", "time", "mean")
        subjects.join(predicted, on="id").sort("id", "time").write_csv(path.with_suffix(".csv"))
        print(f"Wrote {path.name}, {path.stat().st_size:,} bytes")
