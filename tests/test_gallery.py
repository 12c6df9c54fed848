"""Each example runs, and shows what the gallery says that it shows."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
SCRIPTS = sorted(script.stem for script in (ROOT / "examples").glob("*.py"))


@pytest.fixture
def run(monkeypatch):
    pyplot.switch_backend("agg")
    monkeypatch.setattr(pyplot, "show", lambda: pyplot.gcf().draw_without_rendering())
    yield lambda name: SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / f"{name}.py")))
    pyplot.close("all")


@pytest.mark.parametrize("name", SCRIPTS)
def test_each_example_is_in_the_gallery_and_has_a_test(name):
    page = (ROOT / "docs" / "gallery.md").read_text("utf-8")
    assert f"(../examples/{name}.py)" in page
    assert f"(figures/{name}.png)" in page
    assert f"test_{name}" in globals()


def test_boosting(run):
    example = run("boosting")
    assert example.least[-1] > 2 * example.least[example.all_right - 1] > 0
    assert example.test_error["joint"][2] < example.test_error["greedy"][2]


def test_svm(run):
    example = run("svm")
    assert np.diff(example.margins).max() < 1e-6
    assert example.difference < 1e-3
    assert all(model.score(example.X, example.y) == 1 for model in example.hard.values())


def test_learners(run):
    accuracy = run("learners").accuracy
    assert len(accuracy) == 6
    assert all(
        accuracy[name][0] < accuracy[name][1] for name in ("Tree", "Neighbours", "SVM", "AdaBoost")
    )


def test_linkages(run):
    example = run("linkages")
    assert example.ward.merge_costs_[-3:-1] == pytest.approx([2, 5])
    assert example.k == 5


def test_kmeans(run):
    example = run("kmeans")
    assert np.add(example.within, example.between) == pytest.approx(example.within[0])
    assert example.drift[example.KMeans] > 3 * example.drift[example.KMedians]


def test_vowels(run):
    rules = {rule.context: rule for rule in run("vowels").tree.rules()}
    assert (rules["V",].label, rules["C", "C", ""].label) == ("C", "V")
    assert min(rules["V",].probability, rules["C", "C", ""].probability) > 0.8


def test_shattering(run):
    titles = [ax.get_title().splitlines()[-1] for ax in run("shattering").axes.flat]
    assert [int(title.split()[0]) for title in titles] == [8, 8, 7, 8, 14, 15, 11, 14]
