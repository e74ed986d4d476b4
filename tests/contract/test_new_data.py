"""New data is read as training read it, however it is typed and whoever else is in the batch."""

from functools import cache

import numpy as np
import polars as pl
import pytest
import recurtrees as rt
from every_model import FITTERS
from polars.testing import assert_frame_equal

pytestmark = pytest.mark.filterwarnings("ignore::recurtrees._base.errors.ConvergenceWarning")

NEW = pl.DataFrame(
    {
        "id": [1, 2, 3],
        "age": [40, 60, 80],
        "sex": ["F", "M", "N"],
        "smoker": ["Yes", "No", "Unknown"],
        "code": pl.Series(["250.0", "250.00", "428.0"], dtype=pl.Categorical),
    }
)


@cache
def fitted(kind):
    rng, count = np.random.default_rng(0), 120
    rows = pl.DataFrame([x.gather(rng.integers(0, 3, count)) for x in NEW.drop("id")])
    age, sex, smoker = (rows[name].to_numpy() for name in ("age", "sex", "smoker"))
    rate = age / 40 + 3 * (sex == "F") + 2 * (smoker == "Yes")
    owners = np.arange(count).repeat(rng.poisson(rate))
    data = rt.from_events(
        rows.with_row_index("id").with_columns(exit=100),
        {"id": owners, "time": rng.uniform(1, 99, len(owners))},
        covariates=rows.columns,
    )
    return FITTERS[kind](data, progress=False)


@pytest.fixture(params=["bart", "forest", "cox_ag"])
def predict(request):
    return lambda frame: fitted(request.param).predict(frame, 50, progress=False)


def typed(**columns):
    return NEW.with_columns(pl.Series(name, values) for name, values in columns.items())


@pytest.mark.parametrize("rows", [[0], [2], [0, 1], [0, 2], [1, 2]])
def test_the_batch_does_not_matter(predict, rows):
    assert_frame_equal(predict(NEW[rows]), predict(NEW)[rows])


@pytest.mark.parametrize(
    "columns",
    [{"age": ["40", "60", "80"]}, {"sex": ["f", "m", "n"]}, {"smoker": ["y", "NO", "unknown"]}],
)
def test_other_spellings(predict, columns):
    assert_frame_equal(predict(typed(**columns)), predict(NEW))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (typed(age=["40", "old", "young"]), "'age' was a number or flag in training but has 'old'"),
        (typed(age=["NA"] * 3), "null_values"),
        (typed(age=["1,208.5", "60", "80"]), "separate thousands"),
        (typed(age=[40.0, np.inf, 80.0]).drop("id"), r"infinite values \(row 2\)"),
        (typed(code=[250.0, 250.0, 428.0]), "could be any of the levels"),
        (NEW.rename({"id": "ID"}), "Rename it to 'id'"),
        (pl.DataFrame({"id;age;sex": ["1;40;F"]}), "separator=';'"),
    ],
)
def test_errors_name_the_cause(predict, frame, message):
    with pytest.raises(rt.DataError, match=message):
        predict(frame)


def test_incidence_and_the_expression_read_it_alike():
    fit, untidy = fitted("bart"), typed(age=["40", "60", "80"], smoker=["y", "NO", "unknown"])
    for rows in ([0, 1, 2], [0, 2]):
        found, clean = (fit.incidence(x, 50, progress=False) for x in (untidy[rows], NEW))
        assert_frame_equal(found, clean.filter(pl.col("id").is_in([row + 1 for row in rows])))
        expected = fit.expected_events(50)
        assert_frame_equal(untidy[rows].select(expected), NEW.select(expected)[rows])


def test_a_total_row_is_shown_in_the_table_that_has_it():
    data = rt.from_events(NEW.with_columns(exit=9), {"id": [], "time": []})
    with pytest.raises(rt.DataError, match=r"String \('Total'\) .* Int64 \(1, 2, 3\)"):
        data.with_covariates(x=rt.ehr.ever({"id": ["1", "Total"], "time": [1, 2]}))


def impute(text):
    return rt.impute(pl.read_csv(text), 1, trees=3, sweeps=5, progress=False)[0]


def test_imputation_invents_no_subject_or_date():
    rows = b"11,1.5,2020-01-01\n12,,\n13,3.5,2020-02-01\n14,4.5,2020-03-01\n"
    filled = impute(b"ID,x,seen\n" + rows + b",,\n")
    assert filled.null_count().row(0) == (0, 0, 1)
    assert_frame_equal(filled.rename({"ID": "id"}), impute(b"id,x,seen\n" + rows))


def test_imputation_errors_name_the_cause():
    with pytest.raises(rt.DataError, match="separator=';'"):
        impute(b"id;x\n1;\n2;3\n")
    with pytest.raises(rt.DataError, match=r"'NA' \(row 2\)"):
        impute(b"id,x\n11,1.5\n12,NA\n")
