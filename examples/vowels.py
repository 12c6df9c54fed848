"""A suffix tree learns where vowels come in English, from the text of Python's own help."""

import re
from pydoc_data.topics import topics

import matplotlib.pyplot as plt

from hornbook import PredictionSuffixTree, plots
from hornbook.sequence import contexts

words = sorted(set(re.findall(r"\b[a-z]+\b", " ".join(topics.values()))))
kinds = ["".join("V" if letter in "aeiouy" else "C" for letter in word) for word in words]
tree = PredictionSuffixTree().fit(*contexts(kinds, depth=3))

figure, axes = plt.subplot_mosaic(
    [["entropy", "tree"], ["error", "tree"]],
    figsize=(10, 4.6),
    width_ratios=(2, 3),
    layout="constrained",
)
axes["entropy"].plot(tree.entropy_path_, ".-")
axes["entropy"].set(title="The first edges do most", ylabel="entropy, in bits")
axes["error"].plot(tree.error_path_, ".-")
axes["error"].set(xlabel="edges", ylabel="training error")
for name in ("entropy", "error"):
    axes[name].locator_params("x", integer=True)
plots.plot_suffix_tree(tree, ax=axes["tree"]).set_title("Consonant or vowel next?")

print(*tree.rules(6), sep="\n")
plt.show()
