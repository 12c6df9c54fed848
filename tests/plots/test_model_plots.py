import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score, roc_curve

import hornbook as hb
from hornbook import plots
from hornbook.plots._style import ORANGE
from hornbook.sequence import contexts
from hornbook.theory import HalfPlanes, HalfSpaces, Intervals
from tests.support import two_blobs

# Read as mathematics, this would fail to draw.
AWKWARD = r"$\x$"


@pytest.fixture
def ax():
    """Axes that pyplot knows nothing of. Whatever is put on them must draw."""
    before = pyplot.get_fignums()
    figure = Figure(layout="constrained", dpi=50)
    yield figure.add_subplot()
    figure.savefig(io.BytesIO(), format="raw")
    assert pyplot.get_fignums() == before


def texts(ax):
    return [text.get_text() for text in ax.findobj(Text)]


def awkward_table(n_classes):
    y = np.arange(90) % n_classes
    X = np.random.default_rng(0).normal(size=(90, 2)) + 1.5 * y[:, None]
    return pd.DataFrame(X, columns=[AWKWARD, "_b"]), np.array([AWKWARD, "_one", "two"])[y]


DRAWINGS = {
    "tree": (hb.DecisionTreeClassifier(), plots.plot_tree, False),
    "logistic": (hb.LogisticRegression(), plots.plot_coefficients, False),
    "linear svm": (hb.SVC(kernel="linear"), plots.plot_coefficients, False),
    "steps": (hb.AdaBoost(n_estimators=20), plots.plot_step_functions, False),
    "regions": (hb.GaussianNB(), plots.plot_decision_regions, True),
    "support vectors": (hb.SVC(), plots.plot_support_vectors, True),
}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("model", "draw", "takes_rows"), DRAWINGS.values(), ids=DRAWINGS)
def test_names_stay_text(model, draw, takes_rows, n_classes, ax):
    X, y = awkward_table(n_classes)
    assert draw(model.fit(X, y), *([X, y] if takes_rows else []), ax=ax) is ax
    assert any(r"\$\x\$" in text for text in texts(ax))


def test_without_axes_a_pyplot_figure_is_made():
    pyplot.switch_backend("agg")
    ax = plots.plot_coefficients(hb.Ridge().fit(*two_blobs(0, 20, 2, 1)))
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


def test_a_tree_shows_its_top_and_marks_the_rest(ax):
    x = np.arange(64.0)[:, None]
    model = hb.DecisionTreeRegressor().fit(x, 1.7e9 + x[:, 0])
    shown = texts(plots.plot_tree(model, max_depth=1, ax=ax))
    assert {f"{words} …" for words in model.conditions(0)} < set(shown)
    assert {"1,700,000,015.5", "1,700,000,047.5", "32", "64"} < set(shown)


def test_a_tree_of_one_leaf_is_drawn(ax):
    model = hb.DecisionTreeClassifier().fit([[0], [0]], ["a", "a"])
    assert "100% a" in texts(plots.plot_tree(model, ax=ax))


def test_a_suffix_tree_shows_its_contexts(ax):
    model = hb.PredictionSuffixTree().fit(*contexts(["$^$", "^^$$"] * 50, 3))
    shown = texts(plots.plot_suffix_tree(model, ax=ax))
    assert {rule.condition.replace("$", r"\$") for rule in model.rules()} < set(shown)


def test_the_largest_coefficients_come_first(ax):
    X = np.random.default_rng(0).normal(size=(30, 3))
    model = hb.LinearRegression().fit(X, X @ [1, -3, 2])
    plots.plot_coefficients(model, most=2, names=list("abc"), ax=ax)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["b", "c"]
    assert_allclose([bar.get_width() for bar in ax.patches], [-3, 2])
    with pytest.raises(ValueError, match="names has 1 entries"):
        plots.plot_coefficients(model, names=["a"], ax=ax)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_bound_is_drawn_above_the_training_error(n_classes, ax):
    X, y = awkward_table(n_classes)
    model = hb.AdaBoost(n_estimators=30).fit(X, y)
    plots.plot_boosting_error(model, X, y, X[:40], y[:40], ax=ax)
    bound, training, test = (line.get_ydata() for line in ax.lines)
    assert (bound >= training).all()
    assert_allclose(
        [training[-1], test[-1]], [1 - model.score(X, y), 1 - model.score(X[:40], y[:40])]
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosting_margins_end_with_the_models_own(n_classes, ax):
    X, y = awkward_table(n_classes)
    model = hb.AdaBoost(n_estimators=30).fit(X, y)
    plots.plot_boosting_margins(model, X, y, ax=ax)
    assert_allclose(np.unique(ax.lines[2].get_xdata()), np.unique(model.margins(X, y)))


def test_step_functions_are_drawn_as_they_vote(ax):
    X, y = two_blobs(0, 80, 1, 1)
    model = hb.AdaBoost(n_estimators=10).fit(X, y)
    (panel,) = plots.plot_step_functions(model, ax=ax).child_axes
    values, edges, _ = panel.patches[0].get_data()
    middles = (edges[1:] + edges[:-1]) / 2
    assert_allclose(values + model.intercept_, model.decision_function(middles[:, None]))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_support_vectors_lie_within_the_margin(n_classes, ax):
    X, y = awkward_table(n_classes)
    model = hb.SVC(kernel="linear").fit(X, y)
    supports, others = plots.plot_svm_margins(model, X, y, ax=ax).containers
    assert sum(supports.datavalues) == len(model.support_) == len(y) - sum(others.datavalues)
    assert all(bar.get_x() < 1.01 for bar in supports if bar.get_height())
    assert all(bar.get_x() + bar.get_width() > 0.99 for bar in others if bar.get_height())


def test_support_vectors_are_ringed(ax):
    X, y = two_blobs(0, 40, 2, 2)
    model = hb.SVC().fit(X, y)
    plots.plot_support_vectors(model, X, y, ax=ax)
    assert_array_equal(ax.collections[-1].get_offsets(), X[model.support_])


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, pl.DataFrame])
def test_regions_are_the_models_predictions(form, ax):
    X = form(np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]]))
    model = hb.DecisionTreeClassifier().fit(X, [0, 1, 0, 1])
    plots.plot_decision_regions(model, X, resolution=4, ax=ax)
    assert_array_equal(ax.images[0].get_array(), [[0, 0, 1, 1]] * 4)


def test_regions_need_two_columns():
    X, y = two_blobs(0, 20, 3, 1)
    with pytest.raises(ValueError, match="two columns"):
        plots.plot_decision_regions(hb.GaussianNB().fit(X, y), X)


@pytest.mark.parametrize(
    ("family", "points", "n_impossible"),
    [(HalfPlanes(), [(0, 0), (0, 1), (1, 0), (1, 1)], 2), (Intervals(), [0, 1, 2], 1)],
)
def test_impossible_labellings_are_marked(family, points, n_impossible, ax):
    plots.plot_labelings(family, points, ax=ax)
    marked = [frame.get_edgecolor()[:3] == to_rgb(ORANGE) for frame in ax.patches]
    assert (len(marked), sum(marked)) == (2 ** len(points), n_impossible)


def test_labellings_in_space_are_refused():
    with pytest.raises(ValueError, match="can be drawn"):
        plots.plot_labelings(HalfSpaces(3), np.eye(3))


def test_the_roc_curve_is_scikit_learns():
    random = np.random.default_rng(0)
    y = random.integers(2, size=200)
    scores = (0.2 * y + 0.8 * random.random(200)).round(1)
    ax = plots.plot_roc(y, np.c_[1 - scores, scores], ["no", "yes"], ax=Figure().add_subplot())
    expected = roc_curve(y, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(ax.lines[-1].get_data(), expected)
    assert ax.lines[-1].get_label() == f"yes: {roc_auc_score(y, scores):.3f}"
