"""Our probit and logit posteriors beside R BART's, under the paper's settings.

For each subject's final cumulative intensity, z is the difference of two posterior means over its
Monte Carlo error. Where samplers agree its root mean square is near 1. Needs Rscript with BART.

On the two tiny cohorts a plain sampler of the stated model is the referee, and the run fails if
ours differs from it. R BART departs from that model in two ways, and the cases show each:

- It samples smaller trees than its stated prior, as "tree-sizes" shows, and refuses leaves of under
  five rows. Under probit it agrees with the referee that is given the same prior.
- Its logit sampler misses the exact posterior of a model with one leaf.
"""

import argparse
import subprocess
from functools import partial

import numpy as np
import polars as pl
import recurtrees as rt
from peers import MONTH, RUNNERS, Run, exported, final_intensity, sample_peer
from recurtrees._stats import convergence
from runners import plain_bart
from scipy import special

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
    gap = (means[0] - means[1]) / sds[1]
    print(
        f"  {label}: root mean square z {np.sqrt(np.mean(z**2)):.2f}, "
        f"largest {np.abs(z).max():.2f}; "
        f"means differ by {np.sqrt(np.mean(gap**2)):.3f} posterior sd, "
        f"at most {np.abs(gap).max():.3f}; "
        f"median ratio of sd {np.median(sds[0] / sds[1]):.3f}; "
        f"median ESS {np.median(ess[0]):,.0f} and {np.median(ess[1]):,.0f}",
        flush=True,
    )
    return np.abs(z).max() < LARGEST_Z


def sample_ours(data, link, grid):
    paper = {"sparse": False, "leaf_scale": LEAF_SCALES[link], "cuts": "uniform"}
    run = Run(4, 1000, 2000, 10)._asdict()
    fit = rt.fit_bart(data, link=link, grid=grid, progress=False, **paper, **run)
    return final_intensity(fit, data)


def sample_r(link, rows, run, settings=""):
    (rows.folder / "settings").write_text(f"list({settings})\n")
    return sample_peer("BART", link, rows, run)[1]


def run_case(cohort, grid, link, r_run):
    """False if our sampler differs from the referee."""
    data = cohort()
    ours = sample_ours(data, link, grid)
    with exported(data, grid) as rows:
        theirs = sample_r(link, rows, r_run)
        compare("ours against R BART", ours, theirs)
        if cohort is simulation:
            return True
        y = np.fromfile(rows.folder / "y")
        x = np.fromfile(rows.folder / "x").reshape(-1, len(y)).T
    referee = partial(plain_bart.sample, x, y, link, LEAF_SCALES[link])
    if link == "probit":
        compare("R BART against the referee with its prior", theirs, rows.totals(referee(True)))
    return compare("ours against the referee", ours, rows.totals(referee()))


def one_leaf(link):
    """Trees that cannot split leave one Normal intercept, whose posterior is a simple integral."""
    inverse, log_p = plain_bart.LINKS[link]
    count, events = 60, 6
    table = pl.DataFrame({"id": range(count), "start": 0, "stop": 1})
    table = table.with_columns(event=pl.col("id") < events, a=pl.col("id"), b=-pl.col("id"))
    shift = np.linspace(-8, 8, 16_001)
    f = inverse(events / count) + shift
    prior = -((shift / LEAF_SCALES[link]) ** 2) / 2
    weights = special.softmax(prior + events * log_p(f) + (count - events) * log_p(-f))
    mean = weights @ np.exp(log_p(f))
    sd = np.sqrt(weights @ (np.exp(log_p(f)) - mean) ** 2)
    print(f"  exact: mean {mean:.4f}, sd {sd:.4f}")

    def report(label, finals):
        p = finals[..., :1]
        z = (p.mean() - mean) / (p.std() / np.sqrt(convergence.ess(p)[0]))
        gap = (p.mean() - mean) / sd
        print(
            f"  {label}: mean {p.mean():.4f}, sd {p.std():.4f}; z {z:.1f}; {gap:+.2f} posterior sd"
        )
        return abs(z) < LARGEST_Z

    with exported(rt.from_intervals(table, covariates=["a", "b"]), 1) as rows:
        report("R BART", sample_r(link, rows, Run(4, 100, 2500, 1), "base = 1e-12"))
    return report("ours", sample_ours(rt.from_intervals(table), link, 1))


def tree_sizes():
    """With leaves too small to matter, a sampler should return the prior's numbers of leaves."""
    rng = np.random.default_rng(0)
    ranks, counts = rng.integers(101, size=(2000, 5)), np.ones(2000)
    for label, as_r_bart in [("stated prior", False), ("the referee's R BART prior", True)]:
        sizes = plain_bart.prior_pool(ranks, counts, rng, as_r_bart).max(axis=1).clip(max=3)
        print(f"  {label}:", *(np.bincount(sizes) / len(sizes)).round(3), flush=True)
    subprocess.run(["Rscript", RUNNERS / "tree_sizes.R"], check=True)
    return True


def main():
    cases = {name: partial(run_case, *case) for name, case in CASES.items()}
    cases |= {f"one-leaf-{link}": partial(one_leaf, link) for link in LEAF_SCALES}
    cases["tree-sizes"] = tree_sizes
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    failed = []
    for name in parser.parse_args().cases:
        print(name, flush=True)
        if not cases[name]():
            failed.append(name)
    if failed:
        raise SystemExit(f"Over {LARGEST_Z} Monte Carlo errors from the referee: {failed}")


if __name__ == "__main__":
    main()
