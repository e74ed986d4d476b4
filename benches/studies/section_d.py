"""The simulation study of Sparapani et al. (supplement, section D).

    python benches/studies/section_d.py

Writes docs/studies/section-d.md and section-d.png. Finished fits are kept in
benches/output/section_d/, so a stopped run resumes; delete that folder to start again.
"""

from itertools import product

import numpy as np
import polars as pl
import recurtrees as rt
from designs import DESIGNS, REALMS, accuracy
from matplotlib.figure import Figure
from units import DOCS, QUIET, run_units, table, with_error

SETTINGS = ["proportional", "nonproportional"]
DATA_SETS, FIRST_TEST_SEED = 400, 100_000
PROBIT = {"link": "probit", "grid": 30, "cuts": "uniform"}
PROBIT_RUN = {"chains": 1, "warmup": 2000, "draws": 500, "thin": 40}
BARTS = {
    "probit": PROBIT | PROBIT_RUN | {"sparse": False},
    "sparse": PROBIT | PROBIT_RUN,
    "default": {},
}
REPLICATES = {
    "proportional": {"cox": DATA_SETS, "held": 100, "probit": 30, "sparse": 30, "default": 60},
    "nonproportional": {"probit": 30, "sparse": 30, "default": 40},
}
LABELS = {
    "default": "Default model",
    "probit": "Probit",
    "sparse": "Probit, sparse",
    "cox": "Cox",
    "held": "Cox, count held",
}
COLOURS = {"default": "#0072b2", "probit": "#d55e00", "sparse": "#e69f00", "cox": "#666666"}
METRICS = {"rmse": "RMSE", "bias": "Bias", "length": "Interval length"}
ADMISSIONS = {"0": 0, "1": 1, "2-3": 2, "4-6": 4, "7+": 7}
TABLE_2 = {
    "proportional": [50.9, 15.5, 13.4, 7.9, 12.3],
    "nonproportional": [65.2, 18.4, 5.8, 0.9, 9.7],
}
TABLE_3 = {
    ("proportional", "probit", "in"): [0.965, 0.962, 0.966, 0.972, 0.970, 0.964, 0.958],
    ("proportional", "probit", "out"): [0.978, 0.979, 0.977, 0.978, 0.978, 0.978, 0.978],
    ("proportional", "cox", "in"): [0.714, 0.837, 0.855, 0.876, 0.837, 0.624, 0.258],
    ("nonproportional", "probit", "in"): [0.886, 0.948, 0.973, 0.974, 0.962, 0.939, 0.516],
    ("nonproportional", "probit", "out"): [0.911, 0.904, 0.911, 0.913, 0.913, 0.915, 0.911],
}
ALL_REALMS = ["all", *REALMS]

PAGE = """\
# BART's simulation study

Sparapani et al. (supplement, section D) follow 250 subjects for 60 months in a proportional and a
nonproportional setting. This page repeats the study with `rt.simulate.proportional` and
`rt.simulate.nonproportional`. `python benches/studies/section_d.py` writes it.

Each fit estimates the cumulative intensity of every subject in every month. The 15,000 values fall
into six realms at the 10th, 25th, 50th, 75th and 90th percentiles of the truth, from a (lowest) to
f. Scores are computed for each data set and then averaged. "Out" scores a fresh cohort for each
fit, where the paper uses one for all. Brackets hold standard errors.

| Model | Fit |
|---|---|
| Default model | `rt.fit_bart(data)` |
| Probit | The paper's model: `link="probit", grid=30, cuts="uniform", sparse=False`. One chain \
of {warmup:,} + {draws} x {thin} sweeps. |
| Probit, sparse | The same with `sparse=True`, as in the demos of the authors' R package |
| Cox | Andersen-Gill, given the true covariates: √N and x1 to x20 |
| Cox, count held | The same fit, with [another curve](#where-the-paper-differs) |

![RMSE and coverage in each realm](section-d.png)

## RMSE against the paper's model

The default model's RMSE as a share of the probit models', on the data sets that both fitted.

{ratios}

## Coverage of 95% intervals (Table 3)

{coverage}

The default model's weak spot is the top realm of new subjects in the nonproportional setting,
where its intervals hold the truth less often than 95% of the time.

## Where the paper differs

- **Probit.** The paper's text says default settings, but only the sparse model matches all four of
  its overall coverages to 0.04, and its fall in realm f. The study was probably run with
  `sparse=TRUE`, like the package's demo of the proportional setting.
- **Cox.** Our intervals cover far more than the paper's. "Count held" multiplies the whole
  baseline up to t by the relative risk at t, as if the subject had always had its current count.
  That overstates the curve of anyone with events, and gives the paper's fall from realm to realm.
  So this is the likely cause, more than the tied times that the paper suggests.
- **Out-of-sample realms.** The paper's coverage is the same in all six, to about 0.01, even where
  it falls to 0.516 in sample. Ours falls in realm f in both samples. Level coverage is what realms
  unrelated to the scored subjects would give, but the paper does not say how it formed them, so
  only the overall figures can be compared.

## Admissions per subject (Table 2)

Percent of subjects, over {data_sets} data sets.

{admissions}

{metrics}
"""


class HeldCount:
    """A Cox curve that applies the count reached by each time to all the time before it."""

    def __init__(self, fit):
        self.fit = fit

    def cumulative_intensity(self, data, times, **options):
        months = data.person_periods(times).collect()
        months = months.with_columns(id=pl.struct("id", "prior_events").rle_id())
        states = months.unique("id", maintain_order=True).with_columns(exit=times[-1])
        held = rt.from_intervals(
            states.with_columns(start=0, stop="exit", event=0), covariates=[*data.covariates]
        )
        curves = self.fit.cumulative_intensity(held, times, **options)
        return curves[months["id"].to_numpy() * len(times) + np.arange(months.height) % len(times)]


def replicate(setting, model, number):
    train, test = (DESIGNS[setting](seed=seed) for seed in (number, FIRST_TEST_SEED + number))
    data = {"in": train.data, "out": test.data}
    if model in ("cox", "held"):
        history = pl.col("prior_events").sqrt()
        data = {sample: each.with_covariates(history=history) for sample, each in data.items()}
        fit = rt.fit_cox(data["in"], **QUIET)
        fit = HeldCount(fit) if model == "held" else fit
    else:
        fit = rt.fit_bart(data["in"], seed=number, **BARTS[model], **QUIET)
    return pl.concat(
        accuracy(fit, data[sample], simulation.truth).with_columns(
            setting=pl.lit(setting), model=pl.lit(model), sample=pl.lit(sample), number=number
        )
        for sample, simulation in (("in", train), ("out", test))
    )


def admission_rows():
    for setting in SETTINGS:
        spells = [DESIGNS[setting](seed=seed).data.spells for seed in range(DATA_SETS)]
        counts = np.concatenate([np.bincount(x["subject"], x["event"]) for x in spells])
        shares = 100 * np.histogram(counts, [*ADMISSIONS.values(), np.inf])[0] / len(counts)
        yield [setting.capitalize(), "Ours", *shares.round(1)]
        yield [setting.capitalize(), "Paper", *TABLE_2[setting]]


def ratio_rows(results):
    overall = results.filter(realm="all")
    for setting, sample in product(SETTINGS, ("in", "out")):
        own, cells = overall.filter(setting=setting, sample=sample), []
        for other in ("probit", "sparse"):
            pairs = own.filter(model="default").join(own.filter(model=other), "number")
            ours, theirs = pairs["rmse"], pairs["rmse_right"]
            ratio = ours.mean() / theirs.mean()
            cells.append(with_error(ratio + (ours - ratio * theirs) / theirs.mean(), 2))
        yield [setting.capitalize(), sample, pairs.height, *cells]


def realm_table(results, metric):
    rows = []
    for setting, sample, model in product(SETTINGS, ("in", "out"), LABELS):
        own = results.filter(setting=setting, sample=sample, model=model)
        if own.is_empty():
            continue
        overall, *realms = (own.filter(realm=realm)[metric] for realm in ALL_REALMS)
        cells = [with_error(overall), *(f"{realm.mean():z.3f}" for realm in realms[:-1])]
        keys = [setting.capitalize(), sample]
        rows.append([*keys, LABELS[model], len(overall), *cells, with_error(realms[-1])])
        if metric == "coverage" and (printed := TABLE_3.get((setting, model, sample))):
            label = f"*{LABELS[model]}, in the paper*"
            rows.append([*keys, label, 400, *(f"*{value:.3f}*" for value in printed)])
    return table(["Setting", "Sample", "Model", "Data sets", "Overall", *REALMS], rows)


def figure(results):
    picture = Figure(figsize=(12, 6), layout="constrained")
    errors, coverages = picture.subplots(2, 4, sharex=True, sharey="row")
    means = results.filter(pl.col("realm") != "all").sort("realm")
    panels = zip(product(SETTINGS, ("in", "out")), errors, coverages, strict=True)
    for (setting, sample), error, coverage in panels:
        for model, colour in COLOURS.items():
            own = means.filter(setting=setting, sample=sample, model=model)
            own = own.group_by("realm", maintain_order=True).agg(pl.mean("rmse", "coverage"))
            if own.height:
                error.semilogy(REALMS, own["rmse"], "o-", color=colour, label=LABELS[model])
                coverage.plot(REALMS, own["coverage"], "o-", color=colour)
        coverage.axhline(0.95, color="black", linestyle=":", linewidth=1)
        coverage.set_xlabel("Realm")
        error.set_title(f"{setting.capitalize()}, {'in' if sample == 'in' else 'out of'} sample")
    errors[0].set_ylabel("RMSE")
    coverages[0].set_ylabel("Coverage of 95% intervals")
    errors[0].legend(frameon=False)
    return picture


def report(results):
    compared = ["Setting", "Sample", "Data sets", "Of probit", "Of probit, sparse"]
    page = PAGE.format(
        data_sets=DATA_SETS,
        ratios=table(compared, ratio_rows(results)),
        coverage=realm_table(results, "coverage"),
        admissions=table(["Setting", "Source", *ADMISSIONS], admission_rows()),
        metrics="\n\n".join(
            f"## {name}\n\n{realm_table(results, x)}" for x, name in METRICS.items()
        ),
        **PROBIT_RUN,
    )
    (DOCS / "section-d.md").write_text(page)
    figure(results).savefig(DOCS / "section-d.png", dpi=100)


def main():
    units = [
        (setting, model, number)
        for number in range(DATA_SETS)
        for setting in SETTINGS
        for model, replicates in REPLICATES[setting].items()
        if number < replicates
    ]
    report(run_units("section_d", replicate, units, __doc__))


if __name__ == "__main__":
    main()
