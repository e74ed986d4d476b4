"""A slow, plainly correct BART sampler for tiny problems, to settle which fast one is right.

Each step proposes a whole tree and its leaves from the prior and accepts by the likelihood ratio.
A large pool of drawn trees stands for the prior on their shapes.
"""

import numpy as np
from scipy import special

LINKS = {"probit": (special.ndtri, special.log_ndtr), "logit": (special.logit, special.log_expit)}
TREES, POOL, CHAINS, WARMUP, DRAWS, THIN = 50, 20_000, 32, 50, 150, 3


def prior_leaves(ranks, rng, any_variable):
    """Each row's leaf under a tree from the prior. With `any_variable`, None if a leaf is empty."""
    leaves, found = np.zeros(len(ranks), np.int64), 0
    nodes = [(np.arange(len(ranks)), 0 * ranks[0], ranks.max(axis=0), 0)]
    while nodes:
        rows, low, high, depth = nodes.pop()
        splittable = np.flatnonzero(low < high)
        if not len(splittable) or rng.random() > 0.95 / (1 + depth) ** 2:
            leaves[rows], found = found, found + 1
            if any_variable and not len(rows):
                return None
            continue
        choices = range(len(low)) if any_variable else splittable
        variable = choices[rng.integers(len(choices))]
        if low[variable] == high[variable]:
            return None
        cut = rng.integers(low[variable], high[variable])
        left, left_high, right_low = ranks[rows, variable] <= cut, high.copy(), low.copy()
        left_high[variable], right_low[variable] = cut, cut + 1
        nodes += [
            (rows[left], low, left_high, depth + 1),
            (rows[~left], right_low, high, depth + 1),
        ]
    return leaves


def prior_pool(ranks, counts, rng, as_r_bart):
    """R BART splits on any variable, spent or not, then refuses leaves of under five rows. It also
    halves the odds of growing a third leaf."""
    pool = []
    while len(pool) < POOL:
        leaves = prior_leaves(ranks, rng, as_r_bart)
        if as_r_bart and (
            leaves is None
            or np.bincount(leaves, counts).min() < 5
            or (leaves.max() >= 2 and rng.random() < 0.5)
        ):
            continue
        pool.append(leaves)
    return np.array(pool)


def sample(x, y, link, leaf_scale, as_r_bart=False):
    """p[chain, draw, row], with a cut point between every two distinct values of a column."""
    rng, (inverse, log_p) = np.random.default_rng(0), LINKS[link]
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in x.T])
    ranks = ranks[:, ranks.any(axis=0)]
    ranks, kind, counts = np.unique(ranks, axis=0, return_inverse=True, return_counts=True)
    events = np.bincount(kind, y)
    pool = prior_pool(ranks, counts, rng, as_r_bart)
    shape = CHAINS, pool.max() + 1

    def propose():
        values = rng.normal(0, leaf_scale / np.sqrt(TREES), shape)
        return np.take_along_axis(values, pool[rng.integers(len(pool), size=CHAINS)], axis=1)

    def log_likelihood(f):
        return log_p(f) @ events + log_p(-f) @ (counts - events)

    trees = [propose() for _ in range(TREES)]
    f = inverse(y.mean()) + sum(trees)
    current, kept = log_likelihood(f), []
    for _ in range(WARMUP + DRAWS):
        for tree in trees * THIN:
            change = propose() - tree
            proposed = log_likelihood(f + change)
            accept = rng.exponential(size=CHAINS) > current - proposed
            tree[accept] += change[accept]
            f[accept] += change[accept]
            current[accept] = proposed[accept]
        kept.append(np.exp(log_p(f))[:, kind])
    return np.stack(kept[WARMUP:], axis=1)
