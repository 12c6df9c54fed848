import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

from hornbook._numerics.posterior import put_log_probabilities, put_probabilities, put_winners


def filled(finish, scores, *shape, dtype=float):
    outputs = np.empty(shape, dtype)
    finish(scores, outputs)
    return outputs


@pytest.mark.parametrize("n_rows", [1, 16, 1003])
@pytest.mark.parametrize("n_scores", [1, 2, 7, 300])
def test_results_keep_their_digits_near_zero_and_one(n_scores, n_rows):
    random = default_rng(0)
    scores = random.integers(-8, 8, (n_scores, n_rows + 3)) * 2.0 ** random.integers(
        -30, 6, n_rows + 3
    )
    scores[2:3, ::5] = -np.inf
    every = (scores if n_scores > 1 else np.vstack([0 * scores, scores]))[:, :n_rows].T
    lowered = (every - every.max(axis=1, keepdims=True)).astype(np.longdouble)
    logs = lowered - np.log1p(np.sort(np.exp(lowered))[:, :-1].sum(axis=1, keepdims=True))

    winners = filled(put_winners, scores, n_rows, dtype=np.intp)
    assert_array_equal(winners, scores[:, :n_rows].argmax(axis=0))
    assert_allclose(filled(put_probabilities, scores, *every.shape), np.exp(logs), rtol=1e-14)
    assert_allclose(filled(put_log_probabilities, scores, *every.shape), logs, rtol=1e-14)


def test_two_classes_may_tie_or_be_impossible():
    scores = np.tile([[-np.inf, 3.0, -1e308, 1e308, 0.0], [2.0, -np.inf, -1e308, -1e308, 0.0]], 7)
    expected = np.tile([[0, 1], [1, 0], [0.5, 0.5], [1, 0], [0.5, 0.5]], (7, 1))
    assert_array_equal(filled(put_probabilities, scores, 35, 2), expected)
