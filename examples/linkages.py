"""Four ways to say which clusters are closest, and a way to choose their number."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs, make_moons

from hornbook import AgglomerativeClustering

figure, axes = plt.subplot_mosaic(
    [["single", "complete", "average", "ward"], ["order", "order", "jump", "jump"]],
    figsize=(10, 5.6),
    layout="constrained",
)

X, _ = make_moons(200, noise=0.05, random_state=0)
for method in ("single", "complete", "average", "ward"):
    labels = AgglomerativeClustering(2, linkage=method).fit_predict(X)
    axes[method].scatter(*X.T, 8, np.array(["C0", "C1"])[labels])
    axes[method].set(title=method, xticks=[], yticks=[])

# Two crowds 1 apart cost 10 * 10 / 20 * 1² = 5 to merge; two lone points 2 apart, 1/2 * 2² = 2.
crowd = 0.1 * np.random.default_rng(0).normal(size=(10, 2))
crowd -= crowd.mean(axis=0)
X = np.vstack([crowd, crowd + np.array([1, 0]), [[4, 0], [6, 0]]])
ward = AgglomerativeClustering(3, linkage="ward").fit(X)
axes["order"].scatter(*X.T, 14, np.array(["C0", "C1", "C2"])[ward.labels_])
for middle, distance, cost in zip((5, 0.5), (2, 1), ward.merge_costs_[-3:-1], strict=True):
    axes["order"].text(middle, 0.45, f"{distance} apart\ncost {cost:.0f}", ha="center")
axes["order"].set(title="Ward merges the farther pair first", ylim=(-1, 1.3), yticks=[])

X, _ = make_blobs(300, centers=[(0, 0), (9, 0), (0, 9), (9, 9), (18, 4)], random_state=0)
automatic = AgglomerativeClustering("auto", linkage="ward").fit(X)
k = len(set(automatic.labels_))
axes["jump"].semilogy(range(2, 14), automatic.merge_costs_[:-13:-1], "o-")
axes["jump"].axvline(k, color="grey", linestyle=":")
axes["jump"].set(title=f"Five blobs: the cost jumps at k = {k}", xlabel="k")
axes["jump"].set_ylabel("cost of going from k to k − 1")

print(f"The jump in Ward's cost chooses k = {k}.")
plt.show()
