"""FILE FOLDER LEARNERS [report]: a grid search of three settings a learner, not nested."""

import sys
from pathlib import Path

import joblib
import pandas as pd
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline

from benchmarks.sweep.scripts.tables import make_encoder, read


def learner(name):
    """Imported one by one, so that the script loads only what it runs."""
    if name == "logistic":
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(), {"C": [0.01, 1, 100]}
    if name == "naive_bayes":
        from sklearn.naive_bayes import GaussianNB

        return GaussianNB(), {"var_smoothing": [1e-9, 1e-2, 1]}
    if name == "tree":
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(random_state=0), {"max_depth": [3, 6, 10]}
    if name == "neighbors":
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(), {"n_neighbors": [5, 15, 50]}
    if name == "adaboost":
        from sklearn.ensemble import AdaBoostClassifier

        return AdaBoostClassifier(random_state=0), {"n_estimators": [10, 25, 100]}
    from sklearn.svm import SVC, LinearSVC

    if name == "svm_linear":
        return LinearSVC(random_state=0), {"C": [0.01, 0.1, 1]}
    return SVC(), {"C": [0.3, 2, 12]}


def draw(folder, searches, scores, model, table, X, y):
    from sklearn.inspection import permutation_importance
    from sklearn.metrics import ConfusionMatrixDisplay, RocCurveDisplay
    from sklearn.tree import plot_tree

    from benchmarks.sweep.scripts.figures import figure

    with figure(folder, "scores") as ax:
        ax.barh(scores.index, scores)
    with figure(folder, "confusion") as ax:
        ConfusionMatrixDisplay.from_predictions(y, cross_val_predict(model[-1], X, y), ax=ax)
    with figure(folder, "roc") as ax:
        RocCurveDisplay.from_estimator(model[-1], X, y, ax=ax)
    with figure(folder, "importance") as ax:
        ax.barh(list(table), permutation_importance(model, table, y, n_repeats=1).importances_mean)
    with figure(folder, "tree") as ax:
        plot_tree(searches["tree"].best_estimator_, max_depth=3, ax=ax)
    with figure(folder, "coefficients") as ax:
        ax.barh(model[0].get_feature_names_out(), searches["logistic"].best_estimator_.coef_[0])
    for name, search in searches.items():
        with figure(folder, f"tuning {name}") as ax:
            ax.plot(*search.param_grid.values(), search.cv_results_["mean_test_score"])


def main(file, folder, names, report=False):
    table = read(file)
    y = table.pop("y").to_numpy()
    encoder = make_encoder(table)
    X = encoder.fit_transform(table)
    # Threads start at once, where processes would each import scikit-learn again.
    with joblib.parallel_config("threading", n_jobs=-1 if X.size > 50_000 else 1):
        searches = {name: GridSearchCV(*learner(name)).fit(X, y) for name in names.split(",")}
    scores = pd.Series({name: search.best_score_ for name, search in searches.items()})
    model = make_pipeline(encoder, searches[scores.idxmax()].best_estimator_)
    joblib.dump(model, Path(folder, "model.joblib"))
    print(scores.sort_values())
    if report:
        draw(Path(folder), searches, scores, model, table, X, y)


if __name__ == "__main__":
    main(*sys.argv[1:])
