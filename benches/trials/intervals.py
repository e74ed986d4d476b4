"""How often each classical 95% interval covers its own estimator's large-sample limit.

    python benches/trials/intervals.py [--trials 2000]

Trials have 600 subjects. Treatment lowers the rate of events to 0.7 and that of death to 0.8, and a
frailty bears on both, so none of the regression models is true. A limit is the mean estimate over
a few very large trials.
"""

import argparse

import numpy as np
import recurtrees as rt
from simulated import TIME, trial_rows
from with_r import ours

SUBJECTS, LARGE, LARGE_TRIALS = 600, 200_000, 5
QUIET = {"threads": 1, "progress": False}


def intervals(subjects, seed):
    """Each analysis's estimate and the two ends of its interval."""
    data = ours.cohort(trial_rows(subjects, 0.7, seed, death_ratio=0.8))
    found = {"mcf": rt.mcf(data, "arm", TIME, threads=1).select("mean", "lower", "upper").row(1)}
    for estimand in ("mean", "while_alive", "area"):
        table = rt.mcf_compare(data, "arm", TIME, estimand=estimand, reference=0, **QUIET)
        for name in ("difference", "ratio"):
            found[f"{estimand} {name}"] = table.select(name, f"{name}_lower", f"{name}_upper").row(
                0
            )
    fits = {
        "LWYY": rt.fit_cox(data, **QUIET),
        "LWYY, stratified": rt.fit_cox(data, strata="diabetes", **QUIET),
        "Ghosh-Lin": rt.fit_cox(data, "ghosh_lin", **QUIET),
        "negative binomial": rt.fit_negative_binomial(data, **QUIET),
        **{outcome: rt.fit_cox(data, outcome=outcome, **QUIET) for outcome in ours.OUTCOMES},
    }
    for name, fit in fits.items():
        found[name] = fit.coefficients.filter(term="arm")["hazard_ratio", "lower", "upper"].row(0)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    large = [intervals(LARGE, [1, seed]) for seed in range(LARGE_TRIALS)]
    small = [intervals(SUBJECTS, [0, seed]) for seed in range(trials)]
    for name in small[0]:
        limit = np.mean([found[name][0] for found in large])
        covers = np.mean([found[name][1] <= limit <= found[name][2] for found in small])
        print(f"{name:24} limit {limit:6.3f}  covered {covers:.1%}")


if __name__ == "__main__":
    main()
