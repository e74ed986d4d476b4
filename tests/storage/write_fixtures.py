"""Saves each of stored_models.py's models with its answers, for later releases to open.

    PYTHONPATH=tests python tests/storage/write_fixtures.py format-2

Run it with the release that the format belongs to. Files that exist are kept: a released format's
fixtures must never change.
"""

import json
import sys
import warnings

import numpy as np
import recurtrees as rt
from stored_models import FIXTURES, MODELS, approximate_answers, cohort, exact_answers

SEEDS = 40


def listed(values):
    return [float(f"{value:.10g}") if np.isfinite(value) else None for value in values]


def answers(path, model):
    """`sd` is the spread of one run's answer from seed to seed."""
    stored = {key: {"value": listed(value)} for key, value in exact_answers(path, model).items()}
    runs = [approximate_answers(path, model, seed) for seed in range(SEEDS)]
    for key in runs[0]:
        values = np.array([run[key] for run in runs])
        stored[key] = {"value": listed(values.mean(0)), "sd": listed(values.std(0).round(6))}
    return stored


warnings.simplefilter("ignore", rt.ConvergenceWarning)
folder = FIXTURES / sys.argv[1]
for name, (_, fitter) in MODELS[folder.name].items():
    folder.mkdir(exist_ok=True)
    path, answers_path = folder / f"{name}.rt", folder / f"{name}.json"
    if not path.exists():
        fitter(cohort(name)).save(path)
        print(f"Wrote {path.name}, {path.stat().st_size:,} bytes")
    if not answers_path.exists():
        stored = answers(path, rt.load(path))
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in stored.items())
        answers_path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
