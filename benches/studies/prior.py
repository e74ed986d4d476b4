"""Candidates for BART's default prior, on six designs.

    python benches/studies/prior.py

Writes docs/studies/prior.md. Finished fits are kept in benches/output/prior/, so a stopped run
resumes; delete that folder to start again.
"""

import polars as pl
import recurtrees as rt
from designs import DESIGNS, accuracy
from units import DOCS, QUIET, run_units, table

SHORT = {"chains": 2, "warmup": 400, "draws": 150, "thin": 4}
PROBIT = {"link": "probit", "grid": 30, "cuts": "uniform"}
PROBIT_RUN = {"chains": 1, "warmup": 1500, "draws": 300, "thin": 20}
PRIORS = {
    "single_1.5": {"leaf_scale": 1.5},
    "single_3": {"leaf_scale": 3},
    "to_5": {"leaf_scale": {0.6: 0.6, 1.8: 0.25, 5: 0.15}},
    "to_6": {"leaf_scale": {0.7: 0.45, 2.2: 0.25, 6: 0.3}},
    "to_6_deep": {"leaf_scale": {0.6: 0.7, 1.9: 0.18, 6: 0.12}, "power": 1.25},
    "to_7": {"leaf_scale": {0.8: 0.55, 2.4: 0.27, 7: 0.18}},
    "to_7_heavy": {"leaf_scale": {1: 0.4, 3: 0.45, 7: 0.15}},
    "to_8_light": {"leaf_scale": {0.8: 0.8, 2.5: 0.14, 8: 0.06}},
    "to_8": {"leaf_scale": {0.8: 0.7, 2.5: 0.18, 8: 0.12}},
    "to_8_deep": {"leaf_scale": {0.8: 0.7, 2.5: 0.18, 8: 0.12}, "power": 1.25},
    "to_12": {"leaf_scale": {0.5: 0.6, 1.5: 0.25, 4.5: 0.1, 12: 0.05}},
}
CHOSEN = "to_7_heavy"
CANDIDATES = {"probit_sparse": PROBIT | PROBIT_RUN} | {k: SHORT | x for k, x in PRIORS.items()}
REPLICATES = dict.fromkeys(DESIGNS, 8) | {"proportional": 16, "nonproportional": 30}
FIRST_SEED = 900_000

PAGE = """\
# The choice of BART's default prior

Each tree picks the scale of its leaves from a mixture, `leaf_scale={{sd: chance}}`. Small scales
suit weak effects, and large ones let the intensity reach extremes. The default, in bold, is a
compromise: a single scale of 1.5 has the lowest error where effects are mild, but its intervals
miss the highest risks, and a single scale of 3 covers them at a higher error.

`python benches/studies/prior.py` writes this page. Its seeds are not those of the
[simulation study](section-d.md). The runs are short (2 chains of
400 + 150 x 4 sweeps; for probit, one of 1,500 + 300 x 20), which raises the error a little and
lowers the coverage. All use 50 trees and `sparse=True`.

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
    fit = rt.fit_bart(train.data, seed=seed, **CANDIDATES[candidate], **QUIET)
    return accuracy(fit, train.data, train.truth).with_columns(
        design=pl.lit(design),
        candidate=pl.lit(candidate),
        number=number,
        log_likelihood=fit.log_likelihood(test.data, **QUIET)["log_likelihood"].mean(),
    )


def label(candidate):
    if candidate not in PRIORS:
        return "Probit"
    scale, power = PRIORS[candidate]["leaf_scale"], PRIORS[candidate].get("power")
    text = f"`{scale}`" + (f", `power={power}`" if power else "")
    return f"**{text}**" if candidate == CHOSEN else text


def score_table(results, score):
    def cell(design, candidate):
        own = results.filter(design=design, candidate=candidate)
        means = own.group_by("realm").agg(pl.mean(score))
        overall = means.filter(realm="all")[score].item()
        if score == "coverage":
            return f"{overall:.2f}, {means[score].min():.2f}"
        return f"{overall:.3f}"

    rows = [[label(name), *(cell(design, name) for design in DESIGNS)] for name in CANDIDATES]
    return table(["Leaf scale", *DESIGNS], rows)


def main():
    units = [
        (design, candidate, number)
        for design in DESIGNS
        for candidate in CANDIDATES
        for number in range(REPLICATES[design])
    ]
    results = run_units("prior", replicate, units, __doc__)
    tables = {x: score_table(results, x) for x in ("rmse", "coverage", "log_likelihood")}
    (DOCS / "prior.md").write_text(PAGE.format(**REPLICATES, **tables))


if __name__ == "__main__":
    main()
