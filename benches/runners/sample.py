"""Samples with a Python peer. benches/peers.py describes the arguments and files."""

import os
import sys
from time import process_time

import numpy as np
from scipy.special import ndtr

peer, link, folder = sys.argv[1:4]
watched, chains, warmup, draws, thin = map(int, sys.argv[4:])
os.chdir(folder)
y = np.fromfile("y")
x = np.fromfile("x").reshape(-1, len(y))


def bartz_chain(seed):
    import jax
    from bartz import Bart
    from bartz.mcmcloop import evaluate_trace, run_mcmc

    start = Bart(
        x.astype(np.float32),
        y.astype(np.float32),
        outcome_type="binary",
        num_trees=50,
        num_chains=None,
        n_burn=0,
        n_save=1,
        printevery=None,
        seed=seed,
    )
    state, swept = start._mcmc_state, 0
    keys = iter(jax.random.split(jax.random.key(1000 + seed), warmup + 2))

    def advance(state, thin):
        return jax.block_until_ready(run_mcmc(next(keys), state, draws, n_skip=thin))

    # Warm-up makes the same call as sampling, so that nothing is compiled on the clock.
    while swept < warmup:
        state = advance(state, thin).final_state
        swept += draws * thin
    began = process_time()
    result = advance(state, thin)
    seconds = process_time() - began
    return seconds, ndtr(evaluate_trace(result.final_state.X[:, :watched], result.main_trace))


def stochtree_fit(seed, warmup, draws, thin):
    from stochtree import BARTModel, OutcomeModel

    model, began = BARTModel(), process_time()
    model.sample(
        x.T,
        y,
        num_gfr=0,
        num_burnin=warmup,
        num_mcmc=draws,
        general_params={
            "outcome_model": OutcomeModel(outcome="binary", link=link),
            "sample_sigma2_global": False,
            "keep_every": thin,
            "random_seed": seed,
            "num_threads": 1,
        },
        mean_forest_params={"num_trees": 50, "sample_sigma2_leaf": False},
    )
    return process_time() - began, model


def stochtree_chain(seed):
    """Warm-up and set-up are inside the one call, so their share is taken out."""
    setup, _ = stochtree_fit(seed, 0, 1, 1)
    seconds, model = stochtree_fit(seed, warmup, draws, thin)
    p = model.predict(x.T[:watched], terms="y_hat", scale="probability")
    return (seconds - setup) * draws * thin / (warmup + draws * thin - 1), p.T


chain = {"bartz": bartz_chain, "stochtree": stochtree_chain}[peer]
seconds, p = zip(*map(chain, range(chains)), strict=True)
np.append(sum(seconds), p).tofile("result")
