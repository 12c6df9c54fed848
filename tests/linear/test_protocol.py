"""What all three linear estimators owe their users, whatever the input's form."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hornbook import GaussianNB, LinearRegression, LogisticRegression, Ridge
from hornbook._estimator.inputs import check_features
from hornbook._estimator.state import StateError
from hornbook._numerics.rows import LocalRows
from tests.support import assert_same_for_any_thread_count, reloaded

MODELS = [LinearRegression(), Ridge(), LogisticRegression()]


@pytest.fixture(params=[*MODELS, LogisticRegression(l1_ratio=0.5)], ids=str)
def model(request):
    return clone(request.param)


def table(n_rows=90, n_columns=4):
    """Whole numbers with many ties and zeros, and three sorted classes."""
    random = default_rng(0)
    y = np.arange(n_rows) * 3 // n_rows
    return (random.integers(-2, 3, (n_rows, n_columns)) + y[:, None]).clip(0).astype(float), y


@parametrize_with_checks(MODELS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_shift_changes_only_the_intercept(model):
    X, y = table()
    assert_allclose(clone(model).fit(X + 1.7e9, y).coef_, model.fit(X, y).coef_, atol=1e-12)


def test_weights_equal_repeats(model):
    X, y = table()
    counts = np.arange(len(y)) % 3
    X[counts == 0] = 1e30
    repeats = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(model.fit(X, y, counts).coef_, repeats.coef_, atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_threads_change_no_bit(model, form):
    X, y = table(40_000, 40)
    assert_same_for_any_thread_count(model, form(X), y, X[:100])


@pytest.mark.parametrize("n_columns", [1, 2, 3, 4, 5, 8, 21])
def test_a_row_does_not_depend_on_its_batch(model, n_columns):
    X, y = table(301, n_columns)
    X = (X + default_rng(1).random(X.shape)).astype(np.float32).astype(float)
    model.fit(X, y)
    linear = getattr(model, "decision_function", model.predict)
    assert_array_equal(linear(X), np.concatenate([linear(row[None]) for row in X]))
    for dtype, order in [(float, "F"), (np.float32, "C"), (np.float32, "F")]:
        assert_array_equal(linear(X), linear(X.astype(dtype, order)))


def test_every_dense_form_gives_the_same_bits(model, tmp_path):
    X, y = table()
    expected = model.fit(X, y)._outputs(X)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    frames = [pd.DataFrame(X, columns=list("abcd")), pl.DataFrame(X, schema=list("abcd"))]
    for form in [X.astype(np.float32), X.astype(int), np.asfortranarray(X), mapped, *frames]:
        assert_array_equal(model.fit(form, y)._outputs(form), expected)


@pytest.mark.parametrize(
    "kinds",
    [[pl.Float32] * 2, [pl.Int8, pl.Float64], [pl.UInt64, pl.Int64], [pl.Int128, pl.Float64]],
)
def test_a_long_polars_frame_in_chunks_is_read_whole(kinds):
    X, y = table(4000, 2)
    frame = pl.DataFrame(X, schema=["a", "b"]).cast(dict(zip("ab", kinds, strict=True)))
    model = Ridge().fit(pl.concat([frame[:7], frame[7:]], rechunk=False), y)
    assert_array_equal(model.predict(frame), Ridge().fit(X, y).predict(X))
    frame[9, "a"] = None
    with pytest.raises(ValueError, match="NaN at row 9, column 'a'"):
        model.predict(frame)


def test_a_long_polars_frame_has_the_type_that_polars_gives_it():
    kinds = {"a": pl.Int16, "b": pl.UInt16, "c": pl.Float32}
    frame = pl.DataFrame(np.ones((4000, 3)), schema=list(kinds)).cast(kinds)
    assert check_features(Ridge(), frame, reset=True).dtype == frame.to_numpy().dtype


def test_every_sparse_form_gives_the_dense_fit(model):
    X, y = table()
    expected = model.fit(X, y)._outputs(X)
    tidy = sparse.csr_array(X)
    in_halves = tidy.data.repeat(2) / 2, tidy.indices.repeat(2), 2 * tidy.indptr
    unsorted = sparse.csr_array(X[:, ::-1])
    unsorted = unsorted.data, 3 - unsorted.indices.astype(np.int64), unsorted.indptr
    forms = [sparse.csr_array(parts, X.shape) for parts in (in_halves, unsorted)]
    for form in [*forms, sparse.csc_matrix(X, dtype=np.float32), sparse.coo_array(X, dtype=int)]:
        stored = form.data.copy()
        assert_allclose(model.fit(form, y)._outputs(form), expected, atol=1e-6)
        assert_array_equal(form.data, stored)


def test_a_million_sparse_columns(model):
    X, y = table(60)
    wide = sparse.hstack([X, sparse.csr_array((60, 1_000_000))], format="csr")
    assert_allclose(clone(model).fit(wide, y)._outputs(wide), model.fit(X, y)._outputs(X), 0, 1e-5)


def test_damaged_sparse_input_is_refused(model):
    X, y = table()
    X = sparse.csr_array(X)
    X.indices[5] = 4
    with pytest.raises(ValueError, match="damaged"):
        model.fit(X, y)


def test_other_learners_refuse_sparse_input_in_one_line():
    X, y = table()
    with pytest.raises(TypeError, match=r"^GaussianNB does not take sparse input[^\n]*$"):
        GaussianNB().fit(sparse.csr_array(X), y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [4, 1200])
@pytest.mark.parametrize("bad", ["NaN", "infinity"])
def test_a_bad_cell_is_named(model, bad, n_columns, form):
    X, y = table(30, n_columns)
    model.fit(X, y)
    X[7, 2] = float(bad)
    for call in (
        lambda: model.predict(form(X)),
        lambda: model.fit(form(X), y),
        lambda: model.fit(form(X), y, np.arange(30) != 7),
    ):
        with pytest.raises(ValueError, match=f"{bad} at row 7, column 2"):
            call()


def test_values_too_large_to_square_are_refused(model):
    X, y = table()
    with pytest.raises(ValueError, match="overflow"):
        model.fit(X * 1e200, y)


@pytest.mark.parametrize("unpenalised", [LinearRegression(), LogisticRegression(C=np.inf)])
def test_values_too_small_to_square_are_refused_where_they_count(unpenalised):
    X, y = table()
    with pytest.raises(ValueError, match=r"Column 'x2' .* underflow"):
        unpenalised.fit(X * [1, 1, 1e-200, 1], y)


@pytest.mark.parametrize("labels", [list("abcd"), range(4)])
def test_the_columns_of_a_frame_are_noted_and_checked(labels):
    X, y = table()
    frame = pd.DataFrame(X, columns=labels).astype({labels[0]: int, labels[1]: bool})
    model = Ridge().fit(frame, y)
    assert_array_equal(model.coef_, Ridge().fit(frame.to_numpy(float), y).coef_)
    if hasattr(model, "feature_names_in_"):
        with pytest.raises(ValueError, match="feature names should match"):
            model.predict(frame[labels[::-1]])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_blocks_may_lack_a_class_and_travel_between_processes(model, monkeypatch):
    X, y = table()
    expected = clone(model).fit(X, y).coef_
    local = LocalRows.reduce

    def remote(rows, *job, **hints):
        return local(rows._replace(block_rows=7), *pickle.loads(pickle.dumps(job)), **hints)

    monkeypatch.setattr(LocalRows, "reduce", remote)
    assert_allclose(model.fit(X, y).coef_, expected, atol=1e-10)


def test_copies_predict_the_same(model):
    X, y = table()
    model.fit(X, y)
    for copy in (reloaded(model), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy._outputs(X), model._outputs(X))
        assert str(copy.summary()) == str(model.summary())


def test_a_state_with_too_few_rows_of_coefficients_is_refused():
    model = LogisticRegression().fit(*table())
    model.coef_, model.intercept_ = model.coef_[:2], model.intercept_[:2]
    with pytest.raises(StateError, match="coef_"):
        reloaded(model)


def test_in_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__C": [1e-9, 1]}, scoring="neg_log_loss")
    assert search.fit(*table()).best_params_ == {"logisticregression__C": 1}
