import tracemalloc

import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from hornbook._numerics.cholesky import damped_cholesky
from hornbook._numerics.gram import grams, scatter
from hornbook._numerics.products import column_sums, middle, scores
from hornbook._numerics.rows import LocalRows
from hornbook._numerics.sparse import sparse_rows
from hornbook._runtime.arrays import frozen
from hornbook._runtime.threads import using_threads

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def table(n_rows, n_columns):
    """Mostly zeros, but for a timestamp in the first column."""
    random = default_rng(n_columns)
    X = random.normal(size=(n_rows, n_columns)) * (random.random((n_rows, n_columns)) < 0.4)
    X[:, 0] = 1.7e9 + random.integers(60, size=n_rows)
    return X, random.integers(3, size=n_rows).astype(float)


@FORMS
@pytest.mark.parametrize(
    "shape", [(1, 1), (19, 1), (19, 2), (27, 3), (19, 4), (66, 8), (203, 15), (130, 16), (301, 37)]
)
def test_the_operations_equal_their_definitions(form, shape):
    X, weights = table(*shape)
    weights[0] = 1
    block = LocalRows(form(X), None, weights).block(slice(0, len(X))).X
    origin = middle(block, weights)
    assert origin[0] in X[:, 0]
    rows = np.column_stack([X - origin, np.ones(len(X))])
    random = default_rng(0)
    slopes, factors = random.normal(size=(3, shape[1] + 1)), random.random((3, len(X))) * weights

    assert_allclose(
        scores(block, origin, slopes[:, :-1], slopes[:, -1]), slopes @ rows.T, atol=1e-12
    )
    assert_allclose(column_sums(block, origin, factors), factors @ rows, atol=1e-10)
    assert_allclose(column_sums(block, origin, factors, squared=True), factors @ rows**2)
    expected = [rows.T * row @ rows for row in factors]
    assert_allclose(grams(block, origin, np.sqrt(factors)), expected, atol=1e-9)


def test_sparse_rows_that_are_mostly_full_give_the_same_matrix():
    X, weights = table(50, 120)
    block, roots = sparse_rows(sparse.csr_array(X)), np.sqrt(weights)[None]
    origin = middle(block)
    rows = np.column_stack([X - origin, np.ones(len(X))])
    assert_allclose(grams(block, origin, roots)[0], rows.T * weights @ rows, atol=1e-9)


def test_full_sparse_rows_are_made_dense_a_piece_at_a_time():
    X = sparse.random_array((50_000, 150), density=0.32, format="csr", rng=0)
    block, roots = sparse_rows(X), np.random.default_rng(0).random((2, 50_000))
    extra = roots[:1].T + 1
    expected = grams(frozen(X.toarray()), None, roots, extra)
    tracemalloc.start()
    found = grams(block, None, roots, extra)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 50_000 * 150 / 2
    assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("n_columns", [255, 333])
def test_threads_that_share_the_columns_change_no_bit(n_columns):
    X, weights = table(1500, n_columns)
    X, roots, origin = frozen(X), np.sqrt([weights, weights[::-1]]), X[0]
    alone = grams(X, origin, roots)
    rows = np.column_stack([X - origin, np.ones(len(X))])
    assert_allclose(alone[0], rows.T * weights @ rows, atol=1e-9)
    for n_jobs in (2, 5):
        with using_threads(n_jobs):
            assert_array_equal(grams(X, origin, roots), alone)


@FORMS
@pytest.mark.parametrize("block_rows", [None, 1, 17])
def test_the_scatter_keeps_its_digits_across_blocks(form, block_rows):
    X, weights = table(200, 5)
    X[:, 1] = 0.1
    weights[:40] = 0
    y = default_rng(1).normal(size=(200, 2))
    found = scatter(LocalRows(form(X), y, weights, block_rows))

    both = np.column_stack([X, y])
    assert_allclose(found.mean, np.average(both, 0, weights), atol=1e-14, rtol=1e-14)
    both[:, 0] -= 1.7e9
    expected = np.cov(both.T, fweights=weights.astype(int), ddof=0) * weights.sum()
    assert_allclose(found.matrix, expected, atol=1e-11, rtol=1e-13)
    assert_array_equal(found.matrix[1], 0)


def test_the_solve_ignores_units_and_survives_dependent_columns():
    X = default_rng(0).normal(size=(50, 3)) * [1e-9, 1, 1e9]
    X = np.column_stack([X, 2 * X[:, 1], np.zeros(50)])
    y = X[:, :3] @ [1e9, 2, 3e-9]
    solution = damped_cholesky(X.T @ X).solve(X.T @ y)
    assert_allclose(X @ solution, y, atol=1e-10)
    assert solution[-1] == 0
