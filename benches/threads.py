"""One thread against two, for four BART chains and for a single large one.

python benches/threads.py [--subjects 100000] [--sweeps 200]
"""

import argparse
import time
import warnings

import numpy as np
import recurtrees as rt


def timed_fit(data, threads, **settings):
    began = time.perf_counter()
    fit = rt.fit_bart(data, threads=threads, progress=False, **settings)
    return fit, time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--subjects", type=int, default=100_000)
    parser.add_argument("--sweeps", type=int, default=200)
    options = parser.parse_args()
    warnings.simplefilter("ignore", rt.ConvergenceWarning)
    one_chain = {
        "chains": 1,
        "warmup": options.sweeps // 2,
        "draws": options.sweeps // 2,
        "thin": 1,
    }
    for subjects, settings in ((250, {}), (options.subjects, one_chain)):
        data = rt.simulate.proportional(subjects, seed=0).data
        runs = [[timed_fit(data, threads, **settings) for threads in (1, 2)] for _ in range(3)]
        (first, _), (second, _) = runs[0]
        assert np.array_equal(first.posterior.events.values, second.posterior.events.values)
        one, two = np.min([[seconds for _, seconds in pair] for pair in runs], axis=0)
        chains = first.posterior.settings.chains
        print(f"{subjects:,} subjects, {chains} chains: {one:.2f} s, {two:.2f} s, {one / two:.2f}")


if __name__ == "__main__":
    main()
