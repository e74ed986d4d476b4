"""The simulation study of Murris, Lavenu and Katsahian (2023).

    python benches/studies/slides.py

Writes docs/studies/slides.md and slides.png. Finished replicates are kept in
benches/output/slides/, so a stopped run resumes; delete that folder to start again.
"""

from pathlib import Path

import numpy as np
import polars as pl
import recurtrees as rt
from matplotlib.figure import Figure
from recurtrees.evaluation.concordance import rate_concordance
from recurtrees.fits.ranking import common_time, observed_rates
from tqdm import tqdm

ROOT = Path(__file__).resolve().parents[2]
OUTPUT, DOCS = ROOT / "benches/output/slides", ROOT / "docs/studies"
SCENARIOS = {1: "3 x1", 2: "3 x1 + 2 x2", 3: "3 x1 + 2 x2 + x3"}
SUBJECTS, REPLICATES, TREES, DEFAULT_TREES = 500, 30, 50, 500
SIZES = [1, 2, 3, 5, 10, 20, 30, 40, TREES, DEFAULT_TREES]
SERIES = {"oob": "Out of bag", "test": "Test", "truth": "True rates"}
COLOURS = {"oob": "#0072b2", "test": "#d55e00", "truth": "#666666"}

PAGE = """\
# The forest's simulation study

Murris, Lavenu and Katsahian (2023) test their forest on Poisson processes of {subjects} subjects
with ten binary covariates, in three scenarios. This page repeats the study with
`rt.simulate.poisson`, {replicates} replicates and the default `mtry` and `min_subjects`.
`python benches/studies/slides.py` writes it.

The error is one minus the [rate concordance](../forest.md#out-of-bag-scores). Each replicate draws
a training cohort and a test cohort of the same size. "True rates" ranks the test cohort by the
rates that generated it, which no model can be expected to beat. Cells give the mean and, in
brackets, the standard deviation over replicates.

| Scenario | Log rate | Trees | Out of bag | Test | True rates | Test minus true rates |
|---|---|---|---|---|---|---|
{rows}

![Out-of-bag and test error in the three scenarios](slides.png)

With few trees the out-of-bag error is the higher, because it uses only the 37% of them that left a
subject out.

The original study does not state its baseline rate or follow-up, so its errors cannot be compared
with these number for number. Here follow-up is uniform on (1, 3) and a subject has four events on
average.
"""


def replicate(scenario, number):
    seed = 1000 * scenario + 2 * number
    train, test = (rt.simulate.poisson(SUBJECTS, scenario, seed=seed + k) for k in (0, 1))
    rates, time = observed_rates(test.data), common_time(test.data)
    rows = []
    for trees in SIZES:
        fit = rt.fit_forest(train.data, trees=trees, seed=seed, forecast_trees=0, progress=False)
        predicted = fit.predict(test.data, time, progress=False)["mean"]
        rows.append(
            {
                "scenario": scenario,
                "trees": trees,
                "oob": 1 - fit.oob_concordance,
                "test": 1 - rate_concordance(rates, predicted),
                "truth": 1 - rate_concordance(rates, test.truth["rate"]),
            }
        )
    return pl.DataFrame(rows)


def resumed(scenario, number):
    path = OUTPUT / f"{scenario}-{number}.parquet"
    if not path.exists():
        unfinished = path.with_suffix(".part")
        replicate(scenario, number).write_parquet(unfinished)
        unfinished.replace(path)
    return pl.read_parquet(path)


def table_rows(results):
    for scenario, formula in SCENARIOS.items():
        for trees in (TREES, DEFAULT_TREES):
            errors = results.filter(scenario=scenario, trees=trees).select(
                *SERIES, excess=pl.col("test") - pl.col("truth")
            )
            cells = [f"{column.mean():z.3f} ({column.std():.3f})" for column in errors]
            yield "| " + " | ".join([str(scenario), formula, str(trees), *cells]) + " |"


def figure(results):
    picture = Figure(figsize=(10, 6), layout="constrained")
    boxes, curves = picture.subplots(2, len(SCENARIOS), sharey="col")
    for (scenario, formula), box, curve in zip(SCENARIOS.items(), boxes, curves, strict=True):
        own = results.filter(pl.col("trees") <= TREES, scenario=scenario)
        final = own.filter(trees=TREES)
        means = own.group_by("trees").mean().sort("trees")
        for place, (name, label) in enumerate(SERIES.items()):
            colour = COLOURS[name]
            line = {"color": colour}
            box.boxplot(
                final[name], positions=[place], widths=0.5, showfliers=False, medianprops=line
            )
            spread = np.linspace(-0.15, 0.15, final.height)
            box.plot(place + spread, final[name], ".", color=colour, alpha=0.6)
            style = "--" if name == "truth" else "-"
            curve.plot(means["trees"], means[name], style, color=colour, label=label)
        box.set_xticks(range(len(SERIES)), SERIES.values())
        box.set_title(f"Scenario {scenario}: {formula}")
        curve.set_xlabel("Trees")
    boxes[0].set_ylabel(f"Error with {TREES} trees")
    curves[0].set_ylabel("Mean error")
    curves[0].legend(frameon=False)
    return picture


def main():
    OUTPUT.mkdir(parents=True, exist_ok=True)
    DOCS.mkdir(parents=True, exist_ok=True)
    runs = [(scenario, number) for scenario in SCENARIOS for number in range(REPLICATES)]
    results = pl.concat([resumed(*run) for run in tqdm(runs, disable=None)])
    rows = "\n".join(table_rows(results))
    (DOCS / "slides.md").write_text(
        PAGE.format(subjects=SUBJECTS, replicates=REPLICATES, rows=rows)
    )
    figure(results).savefig(DOCS / "slides.png", dpi=110)
    print(rows)


if __name__ == "__main__":
    main()
