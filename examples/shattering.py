"""Which labellings half-planes, discs and pairs of stumps can give."""

import matplotlib.pyplot as plt

from hornbook import plots
from hornbook.theory import Discs, HalfPlanes, StumpPairs, vc_dimension

TRIANGLE = [(0, 1), (2, 4), (4, 0)]
KITE = [(0, 2), (2, 4), (5, 3), (3, 0)]
FAMILIES = {
    "Half-planes": HalfPlanes(),
    "Discs": Discs(),
    "Two vertical stumps": StumpPairs((0, 0)),
    "Vertical and horizontal": StumpPairs((0, 1)),
}

figure, axes = plt.subplots(2, 4, figsize=(12, 5.3), height_ratios=(1, 2), layout="constrained")
for (name, family), (top, bottom) in zip(FAMILIES.items(), axes.T, strict=True):
    plots.plot_labelings(family, TRIANGLE, ax=top)
    plots.plot_labelings(family, KITE, ax=bottom)
    top.set_title(f"{name}\n{top.get_title()}", size="medium")
    print(f"{name}: {vc_dimension(family)}")
plt.show()
