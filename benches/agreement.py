"""Our probit and logit posteriors beside R BART's, under the paper's settings.

For each subject's final cumulative intensity, z is the difference of two posterior means over its
Monte Carlo error. Where samplers agree its root mean square is near 1. Needs Rscript with BART.

On the two tiny cohorts a plain sampler of the stated model is the referee, and the run fails if
ours differs from it. R BART is not held to that: it refuses leaves of under five rows.
"""

import argparse
from functools import partial

import numpy as np
import polars as pl
import recurtrees as rt
from peers import MONTH, Run, exported, final_intensity, sample_peer
from recurtrees import convergence
from runners import plain_bart

LEAF_SCALES = {"probit": 1.5, "logit": 3.0}
SUBJECTS, PERIODS, LARGEST_Z = 40, 8, 4


def crossed():
    """One period, and six subjects for every combination of three covariates."""
    dose, site, treated = (np.tile(codes.ravel(), 6) for codes in np.indices((4, 3, 2)))
    chance = 0.1 + 0.15 * dose + 0.3 * (site == 1) * treated
    event = np.random.default_rng(0).random(len(chance)) < chance
    covariates = {"dose": dose, "site": site, "treated": treated}
    rows = pl.DataFrame({"start": 0, "stop": 1, "event": event, **covariates}).with_row_index("id")
    return rt.from_intervals(rows, covariates=list(covariates))


def recurrent():
    """Events are common, so that the chains mix, and depend on both covariates."""
    rng = np.random.default_rng(0)
    x, treated = rng.random(SUBJECTS), rng.integers(0, 2, SUBJECTS)
    chance = 0.15 + 0.4 * x - 0.1 * treated
    subject, period = np.nonzero(rng.random((SUBJECTS, PERIODS)) < chance[:, None])
    subjects = pl.DataFrame({"id": range(SUBJECTS), "exit": PERIODS, "x": x, "treated": treated})
    events = pl.DataFrame({"id": subject, "time": period + 1})
    return rt.from_events(subjects, events, covariates=["x", "treated"])


def simulation():
    return rt.simulate.proportional(SUBJECTS, seed=0).data


# The cohort, its period, the link and R's run. R's logit is too slow for the simulation.
CASES = {
    "crossed-probit": (crossed, 1, "probit", Run(4, 500, 500, 10)),
    "crossed-logit": (crossed, 1, "logit", Run(4, 100, 300, 2)),
    "recurrent-probit": (recurrent, 1, "probit", Run(4, 500, 500, 10)),
    "recurrent-logit": (recurrent, 1, "logit", Run(4, 100, 300, 2)),
    "simulation-probit": (simulation, MONTH, "probit", Run(4, 500, 250, 12)),
}


def compare(label, first, second):
    """Whether every difference is within Monte Carlo error."""
    means, sds, ess = (
        np.array([statistic(first), statistic(second)])
        for statistic in (
            partial(np.mean, axis=(0, 1)),
            partial(np.std, axis=(0, 1)),
            convergence.ess,
        )
    )
    z = (means[0] - means[1]) / np.sqrt((sds**2 / ess).sum(axis=0))
    print(
        f"  {label}: root mean square z {np.sqrt(np.mean(z**2)):.2f}, "
        f"largest {np.abs(z).max():.2f}; "
        f"means differ by at most {np.abs(means[0] / means[1] - 1).max():.1%}; "
        f"median ratio of sd {np.median(sds[0] / sds[1]):.3f}; "
        f"median ESS {np.median(ess[0]):,.0f} and {np.median(ess[1]):,.0f}",
        flush=True,
    )
    return np.abs(z).max() < LARGEST_Z


def run_case(cohort, grid, link, r_run):
    """False if our sampler differs from the referee."""
    data, scale = cohort(), LEAF_SCALES[link]
    paper = {"sparse": False, "leaf_scale": scale, "cuts": "uniform"}
    run = Run(4, 1000, 2000, 10)._asdict()
    fit = rt.fit_bart(data, link=link, grid=grid, progress=False, **paper, **run)
    with exported(data, grid) as rows:
        ours, (_, theirs) = final_intensity(fit, data), sample_peer("BART", link, rows, r_run)
        compare("ours against R BART", ours, theirs)
        if cohort is simulation:
            return True
        y = np.fromfile(rows.folder / "y")
        x = np.fromfile(rows.folder / "x").reshape(-1, len(y)).T
    plain = rows.totals(plain_bart.sample(x, y, link, scale))
    compare("R BART against the referee", theirs, plain)
    return compare("ours against the referee", ours, plain)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    failed = []
    for name in parser.parse_args().cases:
        print(name, flush=True)
        if not run_case(*CASES[name]):
            failed.append(name)
    if failed:
        raise SystemExit(f"Over {LARGEST_Z} Monte Carlo errors from the referee: {failed}")


if __name__ == "__main__":
    main()
