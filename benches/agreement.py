"""Do our probit and logit posteriors agree with R BART's under the paper's settings?

Both sample the same small cohort. For each subject's final cumulative intensity, z is the
difference of the posterior means over its Monte Carlo error, so the z should look standard Normal.
The subjects share chains, so their z are correlated. Needs Rscript with the package BART.
"""

import argparse

import numpy as np
import polars as pl
import recurtrees as rt
from peers import Run, exported, final_intensity, sample_peer
from recurtrees import convergence

LEAF_SCALES = {"probit": 1.5, "logit": 3.0}
R_RUNS = {"probit": Run(4, 500, 500, 20), "logit": Run(4, 200, 400, 3)}
SUBJECTS, PERIODS, LARGEST_Z = 40, 8, 4


def cohort():
    """Events are common, so that the chains mix, and depend on both covariates."""
    rng = np.random.default_rng(0)
    x, treated = rng.random(SUBJECTS), rng.integers(0, 2, SUBJECTS)
    chance = 0.15 + 0.4 * x - 0.1 * treated
    subject, period = np.nonzero(rng.random((SUBJECTS, PERIODS)) < chance[:, None])
    subjects = pl.DataFrame({"id": range(SUBJECTS), "exit": PERIODS, "x": x, "treated": treated})
    events = pl.DataFrame({"id": subject, "time": period + 1})
    return rt.from_events(subjects, events, covariates=["x", "treated"])


def compare(link, ours, theirs):
    """Whether every difference is within Monte Carlo error."""
    (our_mean, our_sd, our_ess), (mean, sd, ess) = (
        (draws.mean(axis=(0, 1)), draws.std(axis=(0, 1)), convergence.ess(draws))
        for draws in (ours, theirs)
    )
    z = (our_mean - mean) / np.sqrt(our_sd**2 / our_ess + sd**2 / ess)
    print(
        f"{link}: root mean square z {np.sqrt(np.mean(z**2)):.2f}, largest {np.abs(z).max():.2f}; "
        f"means differ by at most {np.abs(our_mean / mean - 1).max():.1%}; "
        f"median ratio of posterior sd {np.median(our_sd / sd):.3f}; "
        f"median ESS {np.median(our_ess):,.0f} ours, {np.median(ess):,.0f} R's",
        flush=True,
    )
    return np.abs(z).max() < LARGEST_Z


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--links", nargs="+", choices=LEAF_SCALES, default=list(LEAF_SCALES))
    data, agreed = cohort(), []
    with exported(data, grid=1) as rows:
        for link in parser.parse_args().links:
            paper = {"sparse": False, "leaf_scale": LEAF_SCALES[link], "cuts": "uniform"}
            fit = rt.fit_bart(data, link=link, grid=1, **paper, **Run(4, 1000, 2000, 10)._asdict())
            _, theirs = sample_peer("BART", link, rows, R_RUNS[link])
            agreed.append(compare(link, final_intensity(fit, data), theirs))
    if not all(agreed):
        raise SystemExit(f"A difference is over {LARGEST_Z} Monte Carlo errors.")


if __name__ == "__main__":
    main()
