"""One tiny model for each learner. `python -m tests.modelfile.examples` writes those not yet kept.

The files stand for the models that users have saved, so a file that is there is never
written again: if a change stops it from loading, the format needs a new version.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl

import hornbook
from hornbook.modelfile import TableModel
from hornbook.tables import Encoding, table_from_frame

FOLDER = Path(__file__).parent / "version_1"

ROW = np.arange(24)
X = np.column_stack([ROW * 7 % 11, ROW * 5 % 13 + ROW % 3 * 4.0])
CLASSES = np.array(["a", "b", "c"])[ROW % 3]
NUMBERS = X @ [0.5, -2.0] + ROW % 2
SYMBOLS = np.column_stack([(ROW + 2) % 3, ROW % 2])
FRAME = pl.DataFrame(
    {
        "size": np.where(ROW == 5, np.nan, X[:, 1]),
        "colour": np.array(["red", "green", "blue", "red"])[ROW % 4],
        "seen": [f"{13 + row % 9}/{1 + row % 12}/{2020 + row % 3}" for row in ROW],
        "y": CLASSES,
    }
)

LEARNERS = {
    "AdaBoost": ({"n_estimators": 5}, X, CLASSES),
    "AgglomerativeClustering": ({"n_clusters": 3}, X, None),
    "DecisionStump": ({}, X, CLASSES == "a"),
    "DecisionTreeClassifier": ({"max_depth": 3, "categorical_features": [0]}, X, CLASSES),
    "DecisionTreeRegressor": ({"max_depth": 3}, X, NUMBERS),
    "GaussianNB": ({"categorical_features": [0]}, X, CLASSES),
    "KMeans": ({"n_clusters": 3, "init": X[:3]}, X, None),
    "KMedians": ({"n_clusters": 3, "random_state": 0}, X, None),
    "KNeighborsClassifier": ({}, X, CLASSES),
    "KNeighborsRegressor": ({}, X, NUMBERS),
    "LinearRegression": ({}, X, NUMBERS),
    "LogisticRegression": ({"class_weight": {"a": 2.0}}, X, CLASSES),
    "NadarayaWatson": ({}, X, NUMBERS),
    "NearestNeighbors": ({}, X, None),
    "PredictionSuffixTree": ({"max_edges": 3}, SYMBOLS, ROW % 3),
    "Ridge": ({}, X, NUMBERS),
    "SVC": ({}, X, CLASSES),
}
NAMES = [*LEARNERS, "TableModel"]


def fit(name):
    if name == "TableModel":
        table = table_from_frame(FRAME)
        encoding = Encoding.fit(table, ["size", "colour", "seen"], "scaled")
        estimator = hornbook.LogisticRegression().fit(encoding.transform(table), ROW % 3)
        return TableModel.of(table, encoding, estimator, "y", ["a", "b", "c"])
    parameters, features, y = LEARNERS[name]
    return getattr(hornbook, name)(**parameters).fit(features, y)


def outputs(name, model):
    if name == "TableModel":
        return model.predict_proba(FRAME[:6])
    rows = LEARNERS[name][1][:6]
    return model.kneighbors(rows)[0] if name == "NearestNeighbors" else model._outputs(rows)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in NAMES:
        if not (path := FOLDER / f"{name}.hornbook").exists():
            hornbook.save(model := fit(name), path)
            path.with_suffix(".json").write_text(json.dumps(outputs(name, model).tolist()) + "\n")
