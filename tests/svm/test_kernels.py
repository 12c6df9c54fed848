import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

from hornbook._numerics.kernel_sum import Sources, add_kernel_sums
from hornbook._runtime.arrays import frozen
from hornbook.kernels import RBF, Linear, Polynomial
from tests.reference import svm as reference

KERNELS = [
    (Linear(), reference.polynomial([0, 1])),
    (RBF(0.4), reference.rbf(0.4)),
    (Polynomial([2, 0, 0.5, 0.1]), reference.polynomial([2, 0, 0.5, 0.1])),
]


@pytest.mark.parametrize(("kernel", "naive"), KERNELS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 33, 3), (130, 65, 20)])
def test_values_are_the_formulas(kernel, naive, shape):
    X, Y = (default_rng(n_rows).normal(size=(n_rows, shape[2])) for n_rows in shape[:2])
    assert_allclose(kernel(X, Y), naive(X, Y), rtol=1e-13, atol=1e-13)
    assert_array_equal(kernel(X), kernel(X, X))


def test_rbf_ignores_an_offset():
    X = default_rng(0).integers(9, size=(20, 3)) / 4
    assert_array_equal(RBF(0.5)(X + 1.7e9), RBF(0.5)(X))
    assert_array_equal(RBF(0.5)(X).diagonal(), 1)


@pytest.mark.parametrize(("kernel", "naive"), KERNELS[1:])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_groups_of_sources_add_to_their_own_sums(kernel, naive, dtype, error):
    random = default_rng(0)
    X, points, weights = (
        random.normal(size=size).astype(dtype) for size in [(90, 3), (141, 3), (2, 141)]
    )
    bounds, slots = np.array([0, 3, 3, 141]), np.array([[0, 1], [0, 2], [2, 1]])
    targets = random.permutation(90)[:70]
    sums = np.ones((3, 70))
    add_kernel_sums(
        kernel._formula(), frozen(X, dtype), targets, Sources(points, weights, bounds, slots), sums
    )
    values = naive(points.astype(float), X[targets].astype(float))
    expected = np.ones((3, 70))
    expected[[0, 1]] += weights[:, :3] @ values[:3]
    expected[[2, 1]] += weights[:, 3:] @ values[3:]
    assert_allclose(sums, expected, atol=error)


def test_the_feature_map_in_two_dimensions():
    u, v = 0.3, -1.7
    expected = [u, v, 2 * u**2, 2 * np.sqrt(2) * u * v, 2 * v**2]
    assert_allclose(Polynomial([0, 1, 4]).feature_map([[u, v]]), [expected])


def test_dot_products_of_features_are_kernel_values():
    X, kernel = default_rng(0).normal(size=(9, 4)), Polynomial([3, 0, 0.5, 1, 0.2])
    features = kernel.feature_map(X)
    assert_allclose(features @ features.T, kernel(X))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: RBF(-1), "gamma must be"),
        (lambda: Polynomial([]), "list of finite numbers"),
        (lambda: Polynomial(3), "list of finite numbers"),
        (lambda: Polynomial([1, -1]).feature_map([[1]]), "no feature map"),
        (lambda: Polynomial([1] * 6).feature_map(np.ones((1, 100))), "the limit is"),
        (lambda: RBF()([[1, 2]], [[1]]), "2 columns and Y has 1"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
