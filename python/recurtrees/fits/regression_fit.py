"""What every fitted regression can do."""

from abc import abstractmethod
from collections.abc import Sequence

import polars as pl

from recurtrees._base.arrays import Floats
from recurtrees.features.regression import Regression
from recurtrees.fits.fit import Fit


class RegressionFit(Fit):
    @property
    @abstractmethod
    def _regression(self) -> Regression: ...

    @property
    def coefficients(self) -> pl.DataFrame:
        """`coefficient_table()` at the 95% level."""
        return self.coefficient_table()

    def coefficient_table(self, level: float = 0.95) -> pl.DataFrame:
        """term, coef, se, se_robust, z, p_value, hazard_ratio, lower, upper.

        `hazard_ratio` is exp(coef): a ratio of hazards, rates or means, as the model has it. The
        test, and the ratio's interval at `level`, use the robust error.
        """
        return self._regression.table(level)

    def covariance(self, robust: bool = True) -> Floats:
        """The matrix for `coef`, in the order of `coefficients`. With `robust` its diagonal is the
        square of `se_robust`, and otherwise of `se`."""
        return self._regression.covariance_matrix(bool(robust))

    def importance(self) -> pl.DataFrame:
        """variable, importance, df: the robust Wald chi-square of each covariate's terms."""
        return self._regression.wald_tests()

    def _influential(self) -> Sequence[str]:
        return self._regression.influential()
