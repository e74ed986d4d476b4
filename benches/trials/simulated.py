"""A randomised trial with frailty and death. Time is in years."""

import numpy as np
import polars as pl

PROGNOSTIC = ["severity", "diabetes"]
TIME = 2.0


def trial_rows(subjects, ratio, seed, death_ratio=1.0, noise=0):
    """id, start, stop, event, death, arm and covariates.

    A gamma frailty of variance 0.5 and two covariates bear on events and on death, and follow-up is
    1 to 3 years. With `death_ratio` 1 the arms die alike, so `ratio` is that of their mean counts.
    """
    random = np.random.default_rng(seed)
    arm, diabetes = random.permutation(subjects) % 2, 1 * (random.random(subjects) < 0.3)
    severity = random.normal(size=subjects)
    risk = random.gamma(2, 0.5, subjects) * np.exp(0.6 * severity + 0.5 * diabetes)
    death = random.exponential(1 / (0.12 * np.sqrt(risk) * death_ratio**arm))
    exit = np.minimum(random.uniform(1, 3, subjects), death)
    who = np.repeat(np.arange(subjects), random.poisson(0.9 * risk * ratio**arm * exit))
    events = {"id": who, "stop": random.uniform(0, exit[who]), "event": 1, "death": 0}
    exits = {"id": np.arange(subjects), "stop": exit, "event": 0, "death": 1 * (death == exit)}
    rows = pl.concat([pl.DataFrame(events), pl.DataFrame(exits)], how="vertical_relaxed")
    rows = rows.sort("id", "stop").with_columns(start=pl.col("stop").shift(fill_value=0).over("id"))
    covariates = {"arm": arm, "severity": severity, "diabetes": diabetes}
    covariates |= {f"noise{k}": random.normal(size=subjects) for k in range(noise)}
    return rows.hstack(pl.DataFrame(covariates)[rows["id"]])
