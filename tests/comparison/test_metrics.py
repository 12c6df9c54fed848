import numpy as np
import pytest
from numpy.random import default_rng
from scipy.special import softmax
from sklearn import metrics

from hornbook.analysis.comparison.metrics import METRICS
from hornbook.analysis.comparison.sharpness import fit_sharpness

PEERS = {
    "accuracy": lambda y, p: metrics.accuracy_score(y, p.argmax(1)),
    "balanced_accuracy": lambda y, p: metrics.balanced_accuracy_score(y, p.argmax(1)),
    "f1": lambda y, p: metrics.f1_score(y, p.argmax(1), average="macro"),
    "auc": lambda y, p: metrics.roc_auc_score(
        y, p[:, 1] if p.shape[1] == 2 else p, multi_class="ovr"
    ),
    "log_loss": metrics.log_loss,
    "r2": metrics.r2_score,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
}


def sample(metric, random, n_rows, n_classes):
    if metric.task == "regression":
        y = random.normal(size=n_rows)
        return y, 0.7 * y + 0.5 * random.normal(size=n_rows)
    shares = np.arange(1, n_classes + 1)
    y = random.choice(n_classes, n_rows, p=shares / shares.sum())
    # Rounded, so that many rows tie.
    evidence = np.round(random.normal(size=(n_rows, n_classes))) + np.eye(n_classes)[y]
    return y, softmax(evidence, axis=1)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", METRICS)
def test_the_mean_contribution_is_the_metric(name, n_classes):
    y, outputs = sample(METRICS[name], default_rng(0), 300, n_classes)
    assert METRICS[name].score(y, outputs) == pytest.approx(PEERS[name](y, outputs), rel=1e-12)


@pytest.mark.parametrize("name", METRICS)
def test_the_contributions_give_the_sampling_error(name):
    metric, random = METRICS[name], default_rng(1)
    draws = np.array([metric.contributions(*sample(metric, random, 400, 3)) for _ in range(600)])
    predicted = np.sqrt(draws.var(axis=1).mean() / 400)
    assert predicted == pytest.approx(draws.mean(axis=1).std(), rel=0.1)


def test_auc_is_undefined_on_one_class():
    assert np.isnan(METRICS["auc"].score(np.ones(4, int), np.full((4, 2), 0.5)))


def test_the_sharpness_that_made_the_labels_is_found():
    random = default_rng(2)
    margins = random.normal(size=(20_000, 3))
    y = (2.5 * margins + random.gumbel(size=margins.shape)).argmax(axis=1)
    assert fit_sharpness(margins, y) == pytest.approx(2.5, rel=0.03)


def test_rows_that_are_all_right_do_not_make_the_probabilities_certain():
    margins = np.array([[0.0, -1.0], [0.0, 1.0]] * 10)
    sharpness = fit_sharpness(margins, np.arange(20) % 2)
    assert 0.9 < softmax(sharpness * margins[1])[1] < 0.99
