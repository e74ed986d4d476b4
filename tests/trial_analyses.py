"""The analyses of benches/trials/peers.R in our terms, each as term, estimate and se."""

import polars as pl
import recurtrees as rt


def bladder_rows(untied):
    """Thiotepa and placebo. Untied, a time's recurrences come first, then deaths, then exits."""
    rows = rt.datasets.bladder_frame().filter(pyridoxine=0)
    rows = rows.select(
        "id", "start", "stop", "event", "death", "number", "size",
        arm="thiotepa", site=pl.col("id") % 2,
    )  # fmt: skip
    if not untied:
        return rows
    place = pl.int_range(pl.len()).over("stop", order_by=[-pl.col("event"), -pl.col("death")])
    rows = rows.with_columns(stop=(pl.col("stop") + 1e-5 * place).round(10))
    return rows.with_columns(start=pl.col("stop").shift(fill_value=0).over("id"))


def cohort(rows):
    names = rows.drop("id", "start", "stop", "event", "death", "site", strict=False).columns
    return rt.from_intervals(rows, death="death", covariates=names)


def table(terms, estimates, errors=None):
    columns = {"term": terms, "estimate": estimates, "se": errors or [None] * len(terms)}
    return pl.DataFrame(columns, {"term": pl.String, "estimate": pl.Float64, "se": pl.Float64})


def cox(**settings):
    def analysis(data, time):
        fit = rt.fit_cox(data, progress=False, **settings)
        return fit.coefficients.select("term", estimate="coef", se="se_robust")

    return analysis


def zph(transform, **settings):
    def analysis(data, time):
        tests = rt.fit_cox(data, progress=False, **settings).proportionality(data, transform)
        return table(tests["variable"], tests["chisq"])

    return analysis


def compared(data, time, estimand="mean", name="mean"):
    row = rt.mcf_compare(data, "arm", time, estimand=estimand, progress=False).row(0, named=True)
    return table([f"{name} 0", f"{name} 1"], [row["a"], row["b"]], [row["a_se"], row["b_se"]])


def while_alive(data, time):
    return pl.concat([compared(data, time), compared(data, time, "while_alive", "rate")])


def negative_binomial(data, time):
    fit = rt.fit_negative_binomial(data, progress=False)
    others = table(
        ["intercept", "dispersion", "log-likelihood"],
        [fit.intercept, fit.dispersion, fit.maximum_log_likelihood],
    )
    return pl.concat([fit.coefficients.select("term", estimate="coef", se="se"), others])


OUTCOMES = ("death", "first_event", "first_composite", "composite")
# mets takes tied rows one at a time, so these agree with it only on data without ties.
FROM_METS = {
    "ghosh_lin": cox(model="ghosh_lin"),
    "ghosh_lin_strata": cox(model="ghosh_lin", strata="site"),
    "while_alive": while_alive,
    "mean": compared,
}
ANALYSES = FROM_METS | {
    "negative_binomial": negative_binomial,
    "strata": cox(strata="site"),
    **{outcome: cox(outcome=outcome) for outcome in OUTCOMES},
    "zph_km": zph("km"),
    "zph_identity": zph("identity"),
    "zph_log_strata": zph("log", strata="site"),
}
