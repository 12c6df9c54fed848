"""`compare` beside the same work in scikit-learn, and beside lazypredict's much smaller job."""

import json
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks.case import OURS, SKLEARN, Case, Contestant, named
from benchmarks.data import data_file

TARGETS = {"penguins": "species", "credit": "Status", "spam": "type"}
PEERS = {
    "naive_bayes": ("sklearn.naive_bayes.GaussianNB", {}),
    "logistic": ("sklearn.linear_model.LogisticRegression", {"solver": "newton-cholesky"}),
    "tree": ("sklearn.tree.DecisionTreeClassifier", {"random_state": 0}),
    "neighbors": ("sklearn.neighbors.KNeighborsClassifier", {}),
    "adaboost": ("sklearn.ensemble.AdaBoostClassifier", {"random_state": 0}),
    "svm_linear": ("sklearn.svm.LinearSVC", {"loss": "hinge", "random_state": 0}),
    "svm_rbf": ("sklearn.svm.SVC", {}),
}
LAZYPREDICT = """
import sys
import pandas as pd
from lazypredict.Supervised import LazyClassifier
from sklearn.model_selection import train_test_split

X = pd.read_csv(sys.argv[1])
y = pd.factorize(X.pop(sys.argv[2]))[0]
scores, _ = LazyClassifier().fit(*train_test_split(X, y, test_size=0.2, random_state=0))
print("\\n", scores["Accuracy"].max())
"""


def table(name):
    return data_file(f"tabular/{name}.csv.gz"), TARGETS[name]


def compare(data):
    return named("hornbook.compare")(*data)


def error_on_first_fold(data, comparison):
    rows = comparison.workshop.plan.rows(0, (0,))
    entries = [entry for entry in comparison.learners if entry.learner]
    return 1 - np.mean([entry.evaluation.contributions[0, rows].mean() for entry in entries])


def folds_and_grids(data):
    """The first outer fold with its inner folds, and each learner's grid, as `compare` has them."""
    import pandas as pd

    comparison = compare(data)
    X = pd.read_csv(data[0])
    y = X.pop(data[1])
    grids = {}
    for name, (path, _) in PEERS.items():
        known = named(path)().get_params()
        settings = comparison[name].evaluation.settings
        grids[name] = {
            f"learner__{parameter}": list(dict.fromkeys(one[parameter] for one in settings))
            for parameter in settings[0]
            if parameter in known
        }
    return X, y, comparison.workshop.plan.parts[0], grids


def search_first_fold(ready):
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.pipeline import Pipeline, make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    X, y, parts, grids = ready
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    train, scores = parts != 0, []
    for name, (path, parameters) in PEERS.items():
        pipeline = Pipeline([("encoder", encoder), ("learner", named(path)(**parameters))])
        search = GridSearchCV(pipeline, grids[name], cv=PredefinedSplit(parts[train]), n_jobs=-1)
        scores.append(search.fit(X[train], y[train]).score(X[~train], y[~train]))
    return 1 - np.mean(scores)


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def command_line(data):
    with tempfile.TemporaryDirectory() as folder:
        options = ["--target", data[1], "--json", "--no-report", "--output", folder]
        results = json.loads(python("-m", "hornbook", "compare", data[0], *options))
    return results["learners"][0]["score"]


CASES = [
    *(
        Case(
            f"compare-{name}",
            f"`compare` on {name}: the same folds and grids",
            lambda name=name: table(name),
            {
                OURS: Contestant(compare),
                SKLEARN: Contestant(
                    search_first_fold, folds_and_grids, lambda _, error: error, time_factor=5
                ),
            },
            error_on_first_fold,
            "learners' mean error on the first fold",
            target=10,
            tolerance=0.03,
            group="compare",
        )
        for name in ("credit", "spam")
    ),
    *(
        Case(
            f"process-{name}",
            f"the whole command on {name}, without the report",
            lambda name=name: table(name),
            {
                OURS: Contestant(command_line),
                "lazypredict": Contestant(
                    lambda data: float(python("-c", LAZYPREDICT, *data).split()[-1]),
                    caveat="untuned, one split",
                ),
            },
            lambda _, accuracy: 1 - accuracy,
            "least error",
            target=1,
            group="compare",
        )
        for name in ("penguins", "credit")
    ),
]
