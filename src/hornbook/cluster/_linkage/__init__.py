"""The solvers behind `linkage`.

`chain` serves every method in quadratic time. On many points, `ward` and `single` do better
through neighbour searches. Each returns its merges in the order found, and `dendrogram`
sorts and numbers them.
"""
