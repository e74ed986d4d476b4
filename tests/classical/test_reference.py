"""The bladder and cgd trials against values computed in R. See reference/README.md."""

from pathlib import Path

import polars as pl
import pytest
import recurtrees as rt
from numpy.testing import assert_allclose

COVARIATES = {
    "bladder1": ["pyridoxine", "thiotepa", "number", "size"],
    "cgd": ["interferon", "female", "age", "autosomal", "steroids"],
}


def reference(name):
    return pl.read_csv(Path(__file__).parent / "reference" / f"{name}.csv")


def trial(name):
    if name == "cgd":
        return rt.from_intervals(rt.datasets.cgd_frame(), covariates=COVARIATES[name])
    frame = rt.datasets.bladder_frame()
    return rt.from_intervals(frame, death="death", covariates=COVARIATES[name])


def curve(data, group, **options):
    if group == "all":
        return rt.mcf(data, **options)
    return rt.mcf(data, "treatment", **options).filter(treatment=group)


@pytest.mark.parametrize("variance", ["robust", "poisson"])
def test_nelson_aalen_mean(variance):
    for (name, group), known in reference("mcf").group_by("dataset", "group"):
        found = curve(trial(name), group, variance=variance, deaths="censor")
        assert_allclose(
            found.select("time", "at_risk", "events", "mean", "se"),
            known.select("time", "at_risk", "events", "mcf", f"se_{variance}"),
            rtol=1e-10,
        )


def test_ghosh_lin_mean():
    for (group,), known in reference("ghosh_lin_mean").group_by("group"):
        known = known.drop("group")
        assert_allclose(curve(trial("bladder1"), group).select(known.columns), known, rtol=1e-10)


def check_pair(known, **options):
    pairs = rt.mcf_test(trial(known["dataset"]), "treatment", **options)
    found = pairs.filter(group_a=known["group_a"], group_b=known["group_b"])
    for name in ("statistic", "variance", "chisq", "p_value"):
        assert found[name].item() == pytest.approx(known[name], rel=1e-10)


def test_pseudo_score_test():
    for known in reference("pseudo_score").rows(named=True):
        check_pair(known, variance=known["variance_type"], deaths="censor")


def test_ghosh_lin_test():
    for known in reference("ghosh_lin_test").rows(named=True):
        check_pair(known, weight=known["weight"])


def test_cox_models():
    for (name, model, cap), known in reference("cox").group_by("dataset", "model", "max_strata"):
        fit = rt.fit_cox(trial(name), model, cap)
        assert fit.coefficients["term"].to_list() == known["term"].to_list()
        assert_allclose(
            fit.coefficients.select("coef", "se", "se_robust"),
            known.select("coef", "se_naive", "se_robust"),
            atol=1e-7,
            rtol=0,
        )
        assert fit.events == known["events"][0]
        assert fit.partial_log_likelihood == pytest.approx(known["loglik"][0], abs=1e-8)
        assert fit.null_log_likelihood == pytest.approx(known["loglik_null"][0], abs=1e-8)
