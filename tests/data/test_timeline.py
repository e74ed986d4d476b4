"""Fast searches and sorts against plain ones."""

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from recurtrees._base.sorted_keys import count_before, keys_of, sorted_rows

small = st.integers(-3, 3)


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(small | st.sampled_from([2**60, 2**60 + 1]), small, small | st.just(np.inf)),
        max_size=8,
    ),
    st.sampled_from([1, 0.5]),
)
def test_sorted_rows(rows, unit):
    table = pl.DataFrame(rows, {"a": pl.Int64, "b": pl.Float64, "c": pl.Float64}, orient="row")
    table = table.with_columns(pl.col("b") * unit)
    assert sorted_rows(table, "a", "b", "c").rows() == sorted(table.rows())


@given(st.lists(st.tuples(small, small)), st.lists(st.tuples(small, small)), st.booleans())
def test_count_before(keys, queries, inclusive):
    packed = (keys_of(*np.reshape(sorted(pairs), (-1, 2)).T) for pairs in (keys, queries))
    assert count_before(*packed, inclusive=inclusive).tolist() == [
        sum(key <= query if inclusive else key < query for key in keys) for query in sorted(queries)
    ]
