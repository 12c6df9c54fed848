"""Six classifiers and three regressors, each held tight (above) and let loose (below)."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import hornbook as hb

CLASSIFIERS = [
    ("Naive Bayes", hb.GaussianNB(), "shared_variance", (True, False)),
    ("Logistic", hb.LogisticRegression(), "C", (0.015, 100)),
    ("Tree", hb.DecisionTreeClassifier(), "max_depth", (2, 12)),
    ("Neighbours", hb.KNeighborsClassifier(), "n_neighbors", (40, 1)),
    ("SVM", hb.SVC(C=10), "gamma", (0.2, 30)),
    ("AdaBoost", hb.AdaBoost(), "n_estimators", (3, 300)),
]
REGRESSORS = [
    (
        "Least squares",
        "degree",
        (1, 18),
        lambda degree: make_pipeline(PolynomialFeatures(degree), hb.LinearRegression()),
    ),
    ("Nadaraya-Watson", "bandwidth", (0.3, 0.02), lambda width: hb.NadarayaWatson(bandwidth=width)),
    ("Tree", "max_depth", (2, 6), lambda depth: hb.DecisionTreeRegressor(max_depth=depth)),
]

figure = plt.figure(figsize=(12, 8.4), layout="constrained")
above, below = figure.subfigures(2)
accuracy = {}

X, y = make_moons((90, 60), noise=0.28, random_state=0)
for (name, model, control, values), column in zip(CLASSIFIERS, above.subplots(2, 6).T, strict=True):
    for value, ax in zip(values, column, strict=True):
        model.set_params(**{control: value}).fit(X, y)
        accuracy.setdefault(name, []).append(model.score(X, y))
        hb.plots.plot_decision_regions(model, X, y, resolution=200, ax=ax).get_legend().remove()
        ax.set(xticks=[], yticks=[])
        ax.set_title(f"{name}\n{control}={value}", size="medium")

random = np.random.default_rng(0)
x = random.uniform(-1, 1, (60, 1))
y = np.sin(4 * x[:, 0]) + 0.3 * random.normal(size=60)
line = np.linspace(x.min(), x.max(), 500)[:, None]
for (name, control, values, make), column in zip(REGRESSORS, below.subplots(2, 3).T, strict=True):
    for value, ax in zip(values, column, strict=True):
        ax.plot(x, y, ".", color="grey")
        ax.plot(line, make(value).fit(x, y).predict(line))
        ax.set(xticks=[], yticks=[], ylim=(-1.9, 1.9))
        ax.set_title(f"{name}, {control}={value}", size="medium")

for name, (tight, loose) in accuracy.items():
    print(f"{name}: training accuracy {tight:.2f} held tight, {loose:.2f} let loose")
plt.show()
