import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from hornbook import GaussianNB
from hornbook._estimator.categories import category_counts, check_mixed_features

NAN = np.nan
WORDS = ["b", None, "a", "b"], ["c", "b", None, "a"]
HUGE = [2**60 + 1, 2**60 + 1, 2**60, 2**60 + 1], [5, 2**60 + 1, 7, 2**60]
NUMBERS = [7, None, 5, 7], [6, 7, None, 5]


def pandas_frame(dtype):
    return lambda values: pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def polars_frame(dtype):
    return lambda values: pl.DataFrame({"x": values}, schema={"x": dtype})


@pytest.mark.parametrize("copies", [1, 600])
@pytest.mark.parametrize(
    ("table", "values"),
    [
        *((pandas_frame(dtype), WORDS) for dtype in ("str", "string", "category", object)),
        *((polars_frame(t), WORDS) for t in (pl.String, pl.Categorical, pl.Enum(list("cbza")))),
        *((pandas_frame(dtype), NUMBERS) for dtype in ("Int64", "category", "float32")),
        (polars_frame(pl.Int8), NUMBERS),
        (pandas_frame("int64"), HUGE),
        (lambda values: pa.table({"x": values}), WORDS),
        (lambda values: [[value] for value in values], WORDS),
        (lambda values: pandas_frame("string")(values).to_numpy(), WORDS),
        (lambda values: np.array(values, float)[:, None], NUMBERS),
    ],
)
def test_codes_are_positions_among_the_sorted_training_values(table, values, copies):
    model = GaussianNB(categorical_features=[0])
    seen, later = (table(part * copies) for part in values)
    codes = check_mixed_features(model, seen, reset=True)[:4, 0]
    assert_array_equal(codes, [1, 1 if values is HUGE else NAN, 0, 1])
    assert_array_equal(check_mixed_features(model, later, reset=False)[:4, 0], [NAN, 1, NAN, 0])
    assert category_counts(model).tolist() == [2]


@pytest.mark.parametrize("table", [pandas_frame("str"), polars_frame(pl.String)])
def test_a_column_of_text_may_be_wholly_missing(table):
    model = GaussianNB().fit(table([None] * 3000), [0, 0, 0, 1] * 750)
    assert_array_equal(model.predict_proba(table(["a"])).round(12), [[0.75, 0.25]])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_numbers_beside_categories_keep_their_values(make):
    frame = make({"flag": [True, None, False], "size": [1, None, 3], "word": ["a", "b", "a"]})
    found = check_mixed_features(GaussianNB(), frame, reset=True)
    assert_array_equal(found, [[1, 1, 0], [NAN, NAN, 1], [0, 3, 0]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), "'b' is not among the categorical"),
        (pl.DataFrame({"a": ["x"], "b": [datetime.date(2024, 1, 2)]}), "'b' holds dates"),
        (pd.DataFrame({"a": []}), "0 sample"),
        (csr_array([[1.0]]), "does not take sparse"),
    ],
)
def test_refusals_name_the_cause(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check_mixed_features(GaussianNB(categorical_features=[0]), X, reset=True)
