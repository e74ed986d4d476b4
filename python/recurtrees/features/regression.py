"""The coefficients of a regression on standardised terms, as users read them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees._base.errors import DataError
from recurtrees._stats.normal import critical_value, p_values
from recurtrees.features.design import Terms

MAX_LOG_RISK = 100
# A robust error below this share of the model's is zero but for rounding.
NO_ERROR = 1e-6
RANK_TOLERANCE = 1e-12


class Regression(NamedTuple):
    terms: Terms
    coefficients: Floats
    covariance: Floats
    robust_covariance: Floats

    def covariance_matrix(self, robust: bool) -> Floats:
        """In the covariates' own units."""
        chosen = self.robust_covariance if robust else self.covariance
        return np.asarray(chosen / np.outer(self.terms.scale, self.terms.scale))

    def table(self, level: float) -> pl.DataFrame:
        scale, coef, error = self.terms.scale, pl.col("coef"), pl.col("se_robust")
        table = pl.DataFrame(
            {
                "term": pl.Series(self.terms.names, dtype=pl.String),
                "coef": self.coefficients / scale,
                "se": np.sqrt(np.diag(self.covariance)) / scale,
                "se_robust": np.sqrt(np.diag(self.robust_covariance).clip(0)) / scale,
            }
        ).with_columns(z=pl.when(error > NO_ERROR * pl.col("se")).then(coef / error))
        margin = critical_value(level) * error
        return table.with_columns(
            p_values(table["z"]),
            hazard_ratio=coef.exp(),
            lower=(coef - margin).exp(),
            upper=(coef + margin).exp(),
        )

    def wald_tests(self) -> pl.DataFrame:
        variables, rows = np.array(self.terms.variables), []
        for coding in self.terms.codings:
            own = variables == coding.name
            coefficients = self.coefficients[own]
            precision = np.linalg.pinv(self.robust_covariance[np.ix_(own, own)], RANK_TOLERANCE)
            rows.append((coding.name, coefficients @ precision @ coefficients, len(coefficients)))
        schema = {"variable": pl.String, "importance": pl.Float64, "df": pl.Int64}
        table = pl.DataFrame(rows, schema, orient="row")
        return table.sort("importance", descending=True, maintain_order=True)

    def influential(self) -> list[str]:
        """The covariates whose chi-square is two standard deviations above its mean under none."""
        df = pl.col("df")
        strong = self.wald_tests().filter(pl.col("importance") > df + 2 * (2 * df).sqrt())
        return strong["variable"].to_list()

    def summary_items(self, ratio_name: str) -> list[tuple[str, str]]:
        return [
            (f"{ratio_name}, {term}", f"{ratio:.4g} ({lower:.4g} to {upper:.4g})")
            for term, *_, ratio, lower, upper in self.table(0.95).rows()
        ]


def log_risks(x: Floats, coefficients: Floats) -> Floats:
    # Unlike a matrix product, this sums each row in the same order in any batch.
    sums: Floats = np.einsum("ij,j->i", x, coefficients)
    if not (np.abs(x).max(initial=0) < 1e100 and (sums < MAX_LOG_RISK).all()):
        raise DataError(
            "Some covariates are so far from those of the training data that the model's "
            "relative risk overflows. Check their units."
        )
    return sums.clip(-MAX_LOG_RISK)
