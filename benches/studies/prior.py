"""Candidates for BART's default prior, on six designs.

    python benches/studies/prior.py

Writes docs/studies/prior.md. Finished fits are kept in benches/output/prior/, so a stopped run
resumes; delete that folder to start again.
"""

import polars as pl
import recurtrees as rt
from designs import DESIGNS, accuracy
from units import DOCS, QUIET, run_units, table

SHORT = {"chains": 2, "warmup": 500, "draws": 100, "thin": 4}
CANDIDATES = {
    "**Default**": {},
    "`leaf_scale=1.5`": {"leaf_scale": 1.5},
    "`leaf_scale=3`": {"leaf_scale": 3},
    "`frailty=False`": {"frailty": False},
    "`frailty=True`": {"frailty": True},
}
REPLICATES = dict.fromkeys(DESIGNS, 8) | {"proportional": 16, "nonproportional": 16}
FIRST_SEED = 900_000

PAGE = """\
# The choice of BART's default prior

Each tree picks the scale of its leaves from a mixture, `leaf_scale={{sd: chance}}`. Small scales
suit weak effects, and large ones let the intensity reach extremes. The default is a compromise: a
single scale of 1.5 has the lowest error where effects are mild, but its intervals miss the highest
risks, and a single scale of 3 covers them at a higher error. The default has a frailty in every
design but the nonproportional one, whose [ticks are saturated](../bart.md#frailty).

`python benches/studies/prior.py` writes this page. Its seeds are not those of the
[simulation study](section-d.md). The runs are short (2 chains of 500 + 100 x 4 sweeps), which
raises the error a little and lowers the coverage.

## Designs

Each has 250 subjects followed for 60 months, ten uniform covariates (x1 to x10) and ten fair coins
(x11 to x20). N counts prior events and j is the month.

| Design | Log rate, up to a constant | Data sets |
|---|---|---|
| proportional | x1 + 1.5 x11 + √N | {proportional} |
| nonproportional | (x1 + 1.5 x11) 2 (N + 1) / √j | {nonproportional} |
| dense | ±0.6 on each uniform covariate, ±0.35 on each coin | {dense} |
| interactions | 1.5 sin(π x1 x2) + 1.5 [x11 ≠ x12] + x13 [N > 0] | {interactions} |
| frailty | x1 + x11 + an unseen standard Normal for each subject | {frailty} |
| time-varying | 2.5 x11 exp(-j / 12) + 3 (x1 - 0.5) (j / 30 - 1) | {time-varying} |

## RMSE of the cumulative intensity, in sample

{rmse}

## Coverage of 95% intervals, overall and in the worst of the six realms

{coverage}

## Held-out log-likelihood per subject

{log_likelihood}
"""


def replicate(design, candidate, number):
    seed = FIRST_SEED + 2 * number
    train, test = (DESIGNS[design](seed=seed + k) for k in (0, 1))
    fit = rt.fit_bart(train.data, seed=seed, **SHORT, **[*CANDIDATES.values()][candidate], **QUIET)
    return accuracy(fit, train.data, train.truth).with_columns(
        design=pl.lit(design),
        candidate=candidate,
        number=number,
        log_likelihood=fit.log_likelihood(test.data, **QUIET)["log_likelihood"].mean(),
    )


def score_table(results, score):
    def cell(design, candidate):
        own = results.filter(design=design, candidate=candidate)
        means = own.group_by("realm").agg(pl.mean(score))
        overall = means.filter(realm="all")[score].item()
        if score == "coverage":
            return f"{overall:.2f}, {means[score].min():.2f}"
        return f"{overall:.3f}"

    rows = [[name, *(cell(design, k) for design in DESIGNS)] for k, name in enumerate(CANDIDATES)]
    return table(["Prior", *DESIGNS], rows)


def main():
    units = [
        (design, candidate, number)
        for design in DESIGNS
        for candidate in range(len(CANDIDATES))
        for number in range(REPLICATES[design])
    ]
    results = run_units("prior", replicate, units, __doc__)
    tables = {x: score_table(results, x) for x in ("rmse", "coverage", "log_likelihood")}
    (DOCS / "prior.md").write_text(PAGE.format(**REPLICATES, **tables))


if __name__ == "__main__":
    main()
