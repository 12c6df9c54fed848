import inspect

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, is_regressor

import hornbook
from tests.scale.cluster import chunked
from tests.support import two_blobs

EXPORTS = [getattr(hornbook, name) for name in hornbook.__all__]
KINDS = [kind for kind in EXPORTS if isinstance(kind, type) and issubclass(kind, BaseEstimator)]
BY_ROW = {
    *("predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba"),
    *("predict_interval", "decision_function", "transform", "apply", "kneighbors"),
}
X, CODES = two_blobs(0, 120, 3, 1.5)
X = X.round(1)
NAMES = np.array(["no", "yes"])[CODES]


def fit(kind, X=X):
    model = kind()
    return model.fit(X, CODES + 0.5 if is_regressor(model) else NAMES)


def never(*_, **__):
    raise AssertionError("Something was computed.")


def methods_of_X(model):
    methods = inspect.getmembers(type(model), inspect.isfunction)
    public = {name: inspect.signature(method).parameters for name, method in methods}
    return {name: taken for name, taken in public.items() if "X" in taken and name[0] != "_"}


@pytest.mark.parametrize("kind", KINDS)
def test_every_estimator_predicts_lazily_what_it_would_in_memory(client, kind):
    model = fit(kind)
    names = sorted(BY_ROW & methods_of_X(model).keys())
    assert names
    for name in names:
        with dask.config.set(scheduler=never):
            lazy = getattr(model, name)(chunked(X))
        expected = getattr(model, name)(X)
        pairs = zip(lazy, expected, strict=True) if name == "kneighbors" else [(lazy, expected)]
        for array, values in pairs:
            assert (type(array), array.shape, array.dtype) == (da.Array, values.shape, values.dtype)
            assert_array_equal(array.compute(), values)


@pytest.mark.parametrize("kind", KINDS)
def test_every_other_method_refuses_in_one_line_and_computes_nothing(kind):
    model = fit(kind)
    fits = {"fit", "fit_predict", "fit_transform"} if hasattr(model, "_fit_collection") else set()
    for name, parameters in methods_of_X(model).items():
        if name not in BY_ROW | fits | {"score"}:
            targets = [NAMES] if "y" in parameters else []
            with dask.config.set(scheduler=never), pytest.raises(TypeError) as refusal:
                getattr(model, name)(chunked(X), *targets)
            assert "does not take a Dask collection" in str(refusal.value)
            assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("function", [hornbook.choose_k, hornbook.linkage])
def test_functions_refuse_too(function):
    with pytest.raises(TypeError, match="does not take a Dask collection"):
        function(chunked(X))


@pytest.mark.usefixtures("in_this_process")
class TestFrames:
    frame = pd.DataFrame(X, columns=list("abc")).assign(
        name=NAMES, amount=CODES + 0.5, row=range(120)
    )
    lazy = dd.from_pandas(frame, npartitions=4)

    def test_predictions_join_the_frame_that_they_came_from(self):
        model = fit(hornbook.GaussianNB, self.frame[list("abc")])
        kept = self.lazy[self.lazy["row"] >= 40]
        guesses = model.predict(X=kept[list("abc")])
        joined = kept.assign(guess=dd.from_dask_array(guesses, index=kept.index)).compute()
        assert joined.guess.tolist() == model.predict(joined[list("abc")]).tolist()

    def test_the_wrong_columns_are_refused_at_once(self):
        model = fit(hornbook.Ridge, self.frame[list("abc")])
        with dask.config.set(scheduler=never), pytest.raises(ValueError, match="feature names"):
            model.predict(self.lazy[list("cba")])

    @pytest.mark.parametrize("kind", [hornbook.GaussianNB, hornbook.Ridge, hornbook.KMeans])
    def test_scores(self, kind):
        model = fit(kind, self.frame[list("abc")])
        target = "amount" if is_regressor(model) else "name"
        lazy, local = (
            model.score(table[list("abc")], table[target], sample_weight=table["amount"])
            for table in (self.lazy, self.frame)
        )
        assert lazy == pytest.approx(local, rel=1e-12)


@pytest.mark.usefixtures("in_this_process")
def test_a_later_fit_does_not_change_a_lazy_prediction():
    model = fit(hornbook.LinearRegression)
    lazy, expected = model.predict_interval(chunked(X), level=0.5), model.predict_interval(X, 0.5)
    model.fit(X, X[:, 0])
    assert_allclose(lazy, expected, rtol=1e-12)
