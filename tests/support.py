"""Data and checks that the tests of several families use."""

import pickle
from pathlib import Path

import numpy as np
from numpy.random import default_rng
from numpy.testing import assert_array_equal
from sklearn.base import clone

PENGUINS = Path(__file__).parent.parent / "examples" / "penguins.csv.gz"


def two_blobs(seed, n_rows, n_columns, gap):
    y = np.arange(n_rows) % 2
    return default_rng(seed).normal(size=(n_rows, n_columns)) + gap * y[:, None], y


def reloaded(model):
    """A copy rebuilt from the declared state alone, as a model file rebuilds it."""
    state = {name: getattr(model, name) for name in model._declared_state() if hasattr(model, name)}
    copy = clone(model)
    copy._load_state(pickle.loads(pickle.dumps(state)))
    return copy


def assert_same_for_any_thread_count(model, X, y, X_test=None):
    X_test = X if X_test is None else X_test
    one, *others = (clone(model).set_params(n_jobs=n).fit(X, y)._outputs(X_test) for n in (1, 2, 5))
    for other in others:
        assert_array_equal(other, one)


def assert_path_equals_separate_fits(model, X, y, X_test, settings, atol=0.0):
    path = list(model._tuning_path(X, y, X_test, settings))
    for setting, outputs in zip(settings, path, strict=True):
        alone = clone(model).set_params(**setting).fit(X, y)._outputs(X_test)
        np.testing.assert_allclose(outputs, alone, rtol=1e-12, atol=atol)
