import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

from hornbook import LinearRegression, LogisticRegression, Ridge
from tests.support import reloaded

RANDOM = default_rng(0)
X = RANDOM.normal(size=(120, 3)) * [1, 100, 0.01] + [0, 500, 0]
Y = X @ [1, 0.01, 0] + RANDOM.normal(size=120)
COUNTS = RANDOM.integers(3, size=120)


def assert_agrees(table, theirs, level, rtol):
    for ours, name in [
        (table.coefficients, "params"),
        (table.standard_errors, "bse"),
        (table.statistics, "tvalues"),
        (table.p_values, "pvalues"),
    ]:
        assert_allclose(ours, getattr(theirs, name).T.ravel(), rtol=rtol)
    assert_allclose(table.intervals, theirs.conf_int(1 - level).reshape(-1, 2), rtol=rtol)


def repeated(y, fit_intercept):
    design = X.repeat(COUNTS, axis=0)
    return y.repeat(COUNTS), sm.add_constant(design) if fit_intercept else design


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_least_squares_agrees_with_statsmodels(fit_intercept):
    model = reloaded(LinearRegression(fit_intercept=fit_intercept).fit(X, Y, COUNTS))
    theirs = sm.OLS(*repeated(Y, fit_intercept)).fit()
    table = model.summary(level=0.9)
    assert_agrees(table, theirs, 0.9, rtol=1e-9)
    facts = [theirs.nobs, theirs.df_resid, theirs.scale**0.5, theirs.rsquared, theirs.rsquared_adj]
    assert_allclose(list(table.facts.values()), facts)

    predicted = theirs.get_prediction(sm.add_constant(X) if fit_intercept else X)
    assert_allclose(model.predict_interval(X), predicted.conf_int(obs=True))
    assert_allclose(model.predict_interval(X, 0.5, "mean"), predicted.conf_int(alpha=0.5))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cuts", [[5], [4, 6]])
def test_logistic_regression_agrees_with_statsmodels(cuts, fit_intercept):
    labels = np.digitize(Y, cuts)
    model = LogisticRegression(C=np.inf, fit_intercept=fit_intercept, tol=1e-10)
    table = reloaded(model.fit(X, labels, COUNTS)).summary()
    theirs = sm.MNLogit(*repeated(labels, fit_intercept)).fit(disp=False)
    assert_agrees(table, theirs, 0.95, rtol=1e-7)
    assert table.facts["log_likelihood"] == pytest.approx(theirs.llf)
    if fit_intercept:
        assert table.facts["pseudo_r_squared"] == pytest.approx(theirs.prsquared)


@pytest.mark.parametrize(
    ("model", "y"), [(LinearRegression(), Y), (LogisticRegression(C=np.inf, tol=1e-9), Y > 5)]
)
def test_only_dependent_terms_lack_standard_errors(model, y):
    alone = model.fit(X, y).summary().standard_errors
    table = model.fit(np.column_stack([X, 2 * X[:, 0]]), y).summary()
    assert_array_equal(np.isnan(table.standard_errors), [False, True, False, False, True])
    assert_allclose(table.standard_errors[[0, 2, 3]], alone[[0, 2, 3]], rtol=1e-6)
    assert "dependent" in str(table)


def test_a_row_that_breaks_a_dependence_has_no_finite_interval():
    model = LinearRegression().fit(np.column_stack([X, 2 * X[:, 0]]), Y)
    keeps, breaks = model.predict_interval([[1, 500, 0, 2], [1, 500, 0, 3]])
    assert_allclose(keeps, LinearRegression().fit(X, Y).predict_interval([[1, 500, 0]])[0])
    assert_array_equal(breaks, [-np.inf, np.inf])


def test_each_target_has_its_own_table_and_intervals():
    model = LinearRegression().fit(X, np.column_stack([X[:, 0] ** 2, Y]))
    alone = LinearRegression().fit(X, Y)
    assert_allclose(model.summary(target=1).intervals, alone.summary().intervals)
    assert_allclose(model.predict_interval(X)[:, 1], alone.predict_interval(X))
    with pytest.raises(ValueError, match="target=0 to 1"):
        model.summary()


@pytest.mark.parametrize(
    ("model", "n_rows", "reason"),
    [
        (Ridge(), 120, "penalty"),
        (LogisticRegression(), 120, "C=inf"),
        (LinearRegression(), 4, "outnumber"),
        (LinearRegression(), 2, "too many columns"),
    ],
)
def test_missing_standard_errors_are_explained(model, n_rows, reason):
    table = model.fit(X[:n_rows], Y[:n_rows] > 5).summary()
    assert reason in table.note
    assert np.isnan(table.p_values).all()
    assert list(table.to_dict()) == ["term", "coefficient"]


def test_the_table_prints_names_as_text_within_80_columns():
    frame = pd.DataFrame(X, columns=["age", "income", "red\x1b[31m"])
    text = str(LinearRegression().fit(frame, Y).summary())
    assert "red\\x1b[31m" in text
    assert max(map(len, text.splitlines())) <= 80
    assert text.splitlines()[2].split() == "coefficient std error t p 2.5% 97.5%".split()  # noqa: SIM905
