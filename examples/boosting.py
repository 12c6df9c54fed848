"""AdaBoost on 1,000 rows of 25 features, each of which says a little about the class."""

import matplotlib.pyplot as plt
import numpy as np

from hornbook import AdaBoost, plots

ROUNDS = 250
random = np.random.default_rng(0)
y = np.arange(2000) % 2
X = random.normal(size=(2000, 25)) + 0.8 * y[:, None]
X, X_test, y, y_test = X[:1000], X[1000:], y[:1000], y[1000:]

figure, ((errors, margins), (regions, votes)) = plt.subplots(
    2, 2, figsize=(9, 6.6), layout="constrained"
)
model = AdaBoost(n_estimators=ROUNDS).fit(X, y)
plots.plot_boosting_error(model, X, y, X_test, y_test, ax=errors)
errors.set_title("The bound stays above the training error")

least = np.array([margin.min() for margin in model.staged_margins(X, y)])
all_right = 2 + np.flatnonzero(least <= 0)[-1]
margins.plot(np.arange(1, ROUNDS + 1), least)
margins.axhline(0, color="grey", linewidth=0.8)
margins.axvline(all_right, color="grey", linestyle=":", label="no training error from here")
margins.set(title="The least margin keeps growing", xlabel="round", ylabel="least margin")
margins.set_ylim(-0.15, 0.12)
margins.legend(loc="lower right")

plane = random.uniform(-1, 1, (5500, 2))
side = np.where((plane**2).sum(axis=1) < 0.6, "inside", "outside")
plane, plane_test, side, side_test = plane[:500], plane[500:], side[:500], side[500:]
plots.plot_decision_regions(AdaBoost(n_estimators=ROUNDS).fit(plane, side), plane, side, ax=regions)
regions.set_title("Stumps add up to a circle")

sizes = [5, 10, 20, 40, 80, 160, ROUNDS]
test_error = {}
for kind in ("greedy", "joint"):
    fits = (AdaBoost(n_estimators=size, votes=kind).fit(plane, side) for size in sizes)
    test_error[kind] = [1 - fit.score(plane_test, side_test) for fit in fits]
    votes.semilogx(sizes, test_error[kind], "o-", label=f"{kind} votes")
votes.set(title="The circle's stumps, voted two ways", xlabel="stumps", ylabel="test error")
votes.set_xticks(sizes, sizes)
votes.minorticks_off()
votes.legend()

print(f"No training error from round {all_right}; the least margin ends at {least[-1]:.3f}.")
plt.show()
