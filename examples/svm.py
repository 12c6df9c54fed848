"""Support vector machines: the price of slack, three kernels, and a kernel's own features."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs, make_circles
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from hornbook import SVC, plots
from hornbook.kernels import Polynomial

figure, axes = plt.subplots(2, 4, figsize=(13, 6.4), layout="constrained")

X, y = make_blobs(60, centers=[(-1, -0.7), (1, 0.7)], cluster_std=0.9, random_state=3)
for C, ax in zip((0.1, 1), axes[0, :2], strict=True):
    model = SVC(kernel="linear", C=C).fit(X, y)
    plots.plot_support_vectors(model, X, y, ax=ax)
    ax.set_title(f"Linear, C = {C}")

prices = np.logspace(-2, 2, 25)
path = [SVC(kernel="linear", C=C, tol=1e-8).fit(X, y) for C in prices]
margins = [model.margin_ for model in path]
axes[0, 2].semilogx(prices, margins, label="margin")
axes[0, 2].semilogx(prices, [model.intercept_[0] for model in path], label="bias")
axes[0, 2].set(title="The margin never grows with C", xlabel="C")
axes[0, 2].legend()
axes[0, 3].semilogx(prices, [len(model.support_) for model in path], label="support vectors")
axes[0, 3].semilogx(prices, [(model.predict(X) != y).sum() for model in path], label="errors")
axes[0, 3].set(title="Support vectors and errors", xlabel="C", ylim=(0, None))
axes[0, 3].legend()

X, y = make_circles(60, noise=0.13, factor=0.4, random_state=1)
X = 2 * X + 0.3
quadratic = Polynomial([0, 1, 1])
hard = {
    "u·v + (u·v)²": SVC(C=np.inf, kernel=quadratic, tol=1e-8),
    "exp(−‖u−v‖²/2)": SVC(C=np.inf, gamma=0.5),
    "exp(−‖u−v‖²)": SVC(C=np.inf, gamma=1),
}
for (name, model), ax in zip(hard.items(), axes[1, :3], strict=True):
    plots.plot_support_vectors(model.fit(X, y), X, y, ax=ax)
    ax.set_title(f"Hard margin, {name}")

explicit = make_pipeline(
    FunctionTransformer(quadratic.feature_map), SVC(C=np.inf, kernel="linear", tol=1e-8)
).fit(X, y)
plots.plot_decision_regions(explicit, X, y, ax=axes[1, 3])
axes[1, 3].set_title("Features of u·v + (u·v)²")

difference = abs(explicit.decision_function(X) - hard["u·v + (u·v)²"].decision_function(X)).max()
print(f"The feature map and its kernel differ by at most {difference:.1e}.")
plt.show()
