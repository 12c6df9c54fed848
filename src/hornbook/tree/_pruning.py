"""Cutting a grown tree back: by depth, by number of leaves, and by cost and complexity.

Minimal cost-complexity pruning takes O(N log N) for N nodes. Going up the tree, each split
absorbs the groups of splits below it whose gain per split is at least its own, the best
first, since those stand or fall with it. A group is pruned when alpha reaches its mean gain.
"""

import heapq
from typing import NamedTuple

import numpy as np

from hornbook._numerics.columns import TIE
from hornbook._runtime.arrays import Array, Indices, Mask, Vector
from hornbook._runtime.jit import jit
from hornbook.tree.structure import LEAF, Nodes, Tree, subset_keys, subset_pairs

_NONE = -1


class Groups(NamedTuple):
    """For each split, the group of splits that it heads when it is the root."""

    gain: Vector
    n_splits: Indices
    is_absorbed: Mask

    def alphas(self) -> Vector:
        """Return the least alpha at which each node, taken as the root, is a leaf."""
        return self.gain / self.n_splits


def group_splits(tree: Tree, is_split: Mask) -> Groups:
    """Group the splits of the tree that is left when only those in `is_split` are made."""
    size = tree.node_count
    groups = Groups(tree.gains(), np.ones(size, np.int64), np.zeros(size, np.bool_))
    _group(is_split, tree.children_right, groups, np.full((3, size), _NONE))
    return groups


def worth_their_cost(tree: Tree, groups: Groups, alpha: float) -> Mask:
    """Return which splits survive at `alpha`, provided that their ancestors do."""
    return groups.alphas() > alpha + TIE * tree.losses()


def pruning_path(tree: Tree) -> tuple[Vector, Vector]:
    """Return the alphas at which the tree shrinks, from 0, and its leaves' impurity at each."""
    is_split = tree.feature != LEAF
    groups = group_splits(tree, is_split)
    heads = np.flatnonzero(is_split & ~groups.is_absorbed)
    heads = heads[np.argsort(groups.alphas()[heads], kind="stable")]
    unpruned = tree.losses()[~is_split].sum()
    return np.r_[0.0, groups.alphas()[heads]], np.cumsum(np.r_[unpruned, groups.gain[heads]])


def best_first(tree: Tree, is_split: Mask, n_leaves: int) -> Mask:
    """Return the splits made by always taking the largest gain, until there are `n_leaves`."""
    # Whole multiples of the tolerance, so that rounding does not settle ties.
    ranks = -np.round(tree.gains() / (TIE * tree.impurity[0] or 1.0))
    made = np.zeros(tree.node_count, np.bool_)
    frontier = [(ranks[0], 0)] if is_split[0] else []
    while frontier and n_leaves > 1:
        _, node = heapq.heappop(frontier)
        made[node] = True
        n_leaves -= 1
        for child in (node + 1, int(tree.children_right[node])):
            if is_split[child]:
                heapq.heappush(frontier, (ranks[child], child))
    return made


def survivors(tree: Tree, is_split: Mask) -> Indices:
    """Return the nodes that are left when only the splits in `is_split` are made."""
    hidden_until = np.maximum.accumulate(np.where(is_split, 0, tree.subtree_end))
    is_shown = np.ones(tree.node_count, np.bool_)
    is_shown[1:] = hidden_until[:-1] <= np.arange(1, tree.node_count)
    return np.flatnonzero(is_shown)


def cut_back(tree: Tree, is_split: Mask) -> Tree:
    """Return the tree in which only the splits in `is_split` are made."""
    kept = survivors(tree, is_split)
    if len(kept) == tree.node_count:
        return tree
    is_split = is_split[kept]
    new_number = np.full(tree.node_count, _NONE)
    new_number[kept[is_split]] = np.flatnonzero(is_split)
    node, code = subset_pairs(tree.nodes.subsets)
    stays = new_number[node] != _NONE
    return Tree(
        Nodes(
            feature=np.where(is_split, tree.feature[kept], LEAF),
            threshold=np.where(is_split, tree.threshold[kept], LEAF),
            missing_go_to_left=tree.missing_go_to_left[kept] & is_split,
            subsets=subset_keys(new_number[node[stays]], code[stays]),
            impurity=tree.impurity[kept],
            n_node_samples=tree.n_node_samples[kept],
            weighted_n_node_samples=tree.weighted_n_node_samples[kept],
            value=tree.nodes.value[kept],
        )
    )


@jit(allocates=False)
def _group(is_split: Mask, right: Indices, groups: Groups, links: Array) -> None:
    gain, n_splits, is_absorbed = groups
    heap_of, first, second = links[0], links[1], links[2]
    for node in range(len(is_split) - 1, -1, -1):
        if is_split[node]:
            one, other = heap_of[node + 1], heap_of[right[node]]
            while True:
                top = _merge(one, other, groups, first, second)
                if top == _NONE or gain[top] / n_splits[top] < gain[node] / n_splits[node]:
                    break
                gain[node] += gain[top]
                n_splits[node] += n_splits[top]
                is_absorbed[top] = True
                one, other = first[top], second[top]
            first[node], heap_of[node] = top, node


@jit(inline=True)
def _merge(one: int, other: int, groups: Groups, first: Indices, second: Indices) -> int:
    """Merge two skew heaps of groups, which keep the largest mean gain on top."""
    gain, n_splits, _ = groups
    top = last = _NONE
    while one != _NONE or other != _NONE:
        if one == _NONE or (
            other != _NONE and gain[other] / n_splits[other] > gain[one] / n_splits[one]
        ):
            one, other = other, one
        if last == _NONE:
            top = one
        else:
            first[last] = one
        if other == _NONE:
            break
        last, one = one, second[one]
        second[last] = first[last]
    return top
