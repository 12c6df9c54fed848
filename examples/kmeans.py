"""k-means: its cost by step and by k, the split of variation, and what outliers do to it."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from hornbook import KMeans, KMedians

figure, ((steps, by_k), (split, outliers)) = plt.subplots(
    2, 2, figsize=(9, 6.4), layout="constrained"
)
X, _ = make_blobs(400, centers=[(0, 0), (6, 0), (0, 6), (7, 7)], random_state=0)

random = np.random.default_rng(1)
for _ in range(6):
    start = X[random.choice(len(X), 4, replace=False)]
    history = KMeans(4, init=start, tol=0).fit(X).inertia_history_
    steps.plot(range(1, len(history) + 1), history, ".-")
steps.set(title="J never rises, from six random starts", xlabel="step", ylabel="J", ylim=(0, None))
steps.locator_params("x", integer=True)

ks = range(1, 9)
fits = [KMeans(k, random_state=0).fit(X) for k in ks]
by_k.plot(ks, [fit.inertia_ for fit in fits], "o-")
by_k.set(title="J keeps falling past the true k = 4", xlabel="k", ylabel="J", ylim=(0, None))

within = [np.average(fit.variation_.within, weights=np.bincount(fit.labels_)) for fit in fits]
between = [fit.variation_.between for fit in fits]
split.bar(ks, within, label="within")
split.bar(ks, between, bottom=within, label="between")
split.set(title="Total variation = within + between", xlabel="k")
split.set_ylim(0, 1.2 * fits[0].variation_.total)
split.legend(ncols=2, loc="upper center")

# Both start from the true centres; 6 rows in 106 lie far off.
true_centres = np.array([(0.0, 0), (6, 0)])
X, _ = make_blobs(100, centers=true_centres, random_state=0)
X = np.vstack([X, random.normal((12, 14), 1, (6, 2))])
outliers.plot(*X.T, ".", color="silver")
drift = {}
for learner, marker in ((KMeans, "X"), (KMedians, "P")):
    centres = learner(2, init=true_centres).fit(X).cluster_centers_
    drift[learner] = np.linalg.norm(centres - true_centres, axis=1).max()
    outliers.plot(*centres.T, marker, markersize=10, label=learner.__name__)
    print(f"{learner.__name__}: a centre ends {drift[learner]:.2f} from where it belongs.")
outliers.set_title("Outliers drag a mean, and hardly a median")
outliers.legend()
plt.show()
