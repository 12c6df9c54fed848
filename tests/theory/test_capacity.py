import math
from fractions import Fraction
from itertools import combinations, permutations, product

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from scipy.optimize import linprog

from hornbook.theory import (
    Discs,
    Family,
    HalfPlanes,
    HalfSpaces,
    Intervals,
    Rectangles,
    StumpPairs,
    Stumps,
    growth_bound,
    labelings,
    margin_bound,
    shatters,
    vc_bound,
    vc_dimension,
)

DIMENSIONS = {
    "half-planes": (HalfPlanes(), 3),
    "discs": (Discs(), 3),
    **{f"half-spaces in {d}": (HalfSpaces(d), d + 1) for d in (1, 3, 5)},
    "intervals": (Intervals(), 2),
    "rectangles": (Rectangles(), 4),
    "stumps": (Stumps(), 2),
    "stumps in the plane": (Stumps(2, coordinate=1), 2),
    **{f"vertical pairs, tie {tie}": (StumpPairs(tie=tie), 2) for tie in (1, -1)},
    **{f"crossed pairs, tie {tie}": (StumpPairs((0, 1), tie), 3) for tie in (1, -1)},
}
each_family = pytest.mark.parametrize(("family", "dimension"), DIMENSIONS.values(), ids=DIMENSIONS)


class Unproved(Family):
    """A family with one method, of which nothing is known beforehand."""

    def __init__(self, family):
        self.family, self.n_dimensions = family, family.n_dimensions

    def realize(self, points, labels):
        return self.family.realize(points, labels)


def orderings(n_points):
    """Every arrangement that thresholds can tell apart. Ties only remove labellings."""
    return [list(enumerate(heights)) for heights in permutations(range(n_points))]


@each_family
def test_vc_dimensions(family, dimension):
    searched = vc_dimension(Unproved(family), tries=30)
    assert (searched.lower, searched.upper, searched.is_exact) == (dimension, None, False)
    known = vc_dimension(family)
    assert (known.lower, known.upper, known.is_exact) == (dimension, dimension, True)
    classifiers = shatters(family, known.points).classifiers
    assert len(classifiers) == 2**dimension
    assert all(tuple(map(member, known.points)) == labels for labels, member in classifiers.items())


@each_family
def test_labelings_are_those_realized_and_within_sauers_bound(family, dimension):
    points = default_rng(0).integers(4, size=(7, family.n_dimensions)).tolist()
    realized = {
        labels
        for labels in product((1, -1), repeat=7)
        if family.realize(points, labels) is not None
    }
    assert set(labelings(family, points)) == realized
    assert len(realized) <= growth_bound(7, dimension)
    assert shatters(family, points).impossible in set(product((1, -1), repeat=7)) - realized


@pytest.mark.parametrize("tie", [1, -1])
@pytest.mark.parametrize(
    ("coordinates", "counts"), [((0, 0), [4, 7, 11, 16]), ((0, 1), [4, 8, 14, 22])]
)
def test_the_most_labelings_by_pairs_of_stumps(coordinates, counts, tie):
    family = StumpPairs(coordinates, tie)
    for n_points, count in enumerate(counts, start=2):
        # Two vertical stumps do not see the heights.
        arrangements = orderings(n_points)[: None if 1 in coordinates else 1]
        assert max(len(labelings(family, points)) for points in arrangements) == count


def test_rectangles_shatter_no_arrangement_of_five_points():
    assert not any(shatters(Unproved(Rectangles()), points) for points in orderings(5))


@pytest.mark.parametrize("tie", [1, -1])
@pytest.mark.parametrize("coordinates", [(0, 0), (0, 1), (1, 1)])
def test_pairs_of_stumps_equal_all_convex_combinations(coordinates, tie):
    points = default_rng(1).integers(4, size=(7, 2))
    firsts, seconds = (
        [sign * np.where(points[:, axis] <= cut, 1, -1) for cut in range(-1, 4) for sign in (1, -1)]
        for axis in coordinates
    )
    votes = (
        share * first + (1 - share) * second
        for first, second, share in product(firsts, seconds, (0, 0.25, 0.5, 0.75, 1))
    )
    expected = {tuple(np.where(vote == 0, tie, np.sign(vote))) for vote in votes}
    assert set(labelings(StumpPairs(coordinates, tie), points)) == expected


def test_rectangles_equal_all_rectangles_on_a_grid():
    points = default_rng(2).integers(4, size=(8, 2))
    corners = list(product(range(-1, 4), repeat=2))
    expected = {
        tuple(np.where(((low <= points) & (points <= high)).all(axis=1), 1, -1))
        for low, high in product(corners, corners)
    }
    assert set(labelings(Rectangles(), points)) == expected


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", [HalfPlanes(), Discs()], ids=["half-planes", "discs"])
def test_decisions_agree_with_a_linear_program_on_a_grid_full_of_ties(family, seed):
    points = default_rng(seed).integers(3, size=(6, 2))
    features = np.column_stack([points, np.ones(6), -(points**2).sum(axis=1)])
    bounds = [(None, None)] * 3 + [(1, None) if isinstance(family, Discs) else (0, 0)]
    expected = {
        labels
        for labels in product((1, -1), repeat=6)
        if linprog(np.zeros(4), -features * np.c_[list(labels)], -np.ones(6), bounds=bounds).success
    }
    assert set(labelings(family, points)) == expected


@pytest.mark.parametrize(("n_points", "n_dimensions"), [(12, 2), (8, 3), (7, 4)])
def test_half_spaces_give_covers_count_in_general_position(n_points, n_dimensions):
    points = default_rng(0).normal(size=(n_points, n_dimensions))
    expected = 2 * sum(math.comb(n_points - 1, size) for size in range(n_dimensions + 1))
    assert len(labelings(HalfSpaces(n_dimensions), points)) == expected


@pytest.mark.parametrize("family", [HalfPlanes(), Discs()], ids=["half-planes", "discs"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (2.0**-600, 0), (2.0**600, 0), (1, 1.7e9)])
def test_one_ulp_off_a_line_is_off_the_line(family, scale, offset):
    line = np.array([[0.0, 0], [1, 1], [2, 2]]) * scale + offset
    assert not shatters(family, line)
    line[1, 1] = np.nextafter(line[1, 1], np.inf)
    assert shatters(family, line)


def test_points_on_one_circle_are_cut_only_into_arcs():
    fifth = Fraction(1, 5)
    circle = [(1, 0), (3 * fifth, 4 * fifth), (0, 1), (-1, 0), (-4 * fifth, -3 * fifth)]
    assert len(labelings(Discs(), circle)) == 5 * 4 + 2


@each_family
def test_a_repeated_point_is_never_shattered(family, dimension):
    assert set(labelings(family, np.ones((2, family.n_dimensions)))) == {(1, 1), (-1, -1)}


def test_points_may_be_numbers_frames_or_float32():
    assert len(labelings(Intervals(), [3, 1.5, np.float32(2)])) == 7
    assert shatters(HalfPlanes(), pd.DataFrame({"x": [0, 1, 0], "y": [0, 0, 1]}))


def test_a_large_set_is_refuted_by_its_first_points():
    result = shatters(HalfPlanes(), default_rng(0).normal(size=(1000, 2)))
    assert len(result.impossible) == 1000


@pytest.mark.parametrize(
    ("family", "points", "message"),
    [
        (HalfPlanes(), [], "at least one point"),
        (HalfPlanes(), [(0, 0), (1,)], "point 1 has dimension 1"),
        (HalfPlanes(), [(0, np.nan)], "finite number"),
        (HalfPlanes(), [(0, "1")], "finite number"),
        (HalfPlanes(), np.zeros((65, 2)), "at most 64 points"),
        (HalfSpaces(20), np.eye(20), "65,536 labellings"),
    ],
)
def test_bad_points_are_refused(family, points, message):
    with pytest.raises(ValueError, match=message):
        labelings(family, points)


def test_a_family_that_misreports_is_caught():
    class Boastful(Family):
        def realize(self, points, labels):
            return lambda point: 1

    with pytest.raises(ValueError, match="does not"):
        shatters(Boastful(), [(0, 0)])
    modest = HalfPlanes()
    modest.proved_bound = 2
    with pytest.raises(ValueError, match="proved_bound is wrong"):
        shatters(modest, [(0, 0), (1, 0), (0, 1)])


def test_the_vc_bound_covers_every_interval():
    # Labels are all -1, so an interval's true error is its length.
    x = default_rng(0).random(5000)
    for low, high in combinations(np.linspace(0, 1, 15), 2):
        training_error = np.mean((low <= x) & (x <= high))
        assert high - low <= vc_bound(training_error, 5000, 2) < high - low + 0.13


def test_bounds_tighten_with_rows_and_loosen_with_capacity():
    assert np.all(np.diff([vc_bound(0, n_rows, 5) for n_rows in (1, 3, 5, 50, 5000)]) < 0)
    assert np.all(np.diff([vc_bound(0, 50, dimension) for dimension in (1, 5, 50, 500)]) >= 0)
    margins = np.linspace(-0.25, 1, 1000)
    complexity = math.sqrt(2 * 3 * math.log(math.e * 1000 / 3) / 1000)
    expected = 0.6 + 4 * complexity + math.sqrt(math.log(10) / 2000)
    assert margin_bound(margins, 0.5, 3, delta=0.1) == pytest.approx(expected)
    with pytest.raises(ValueError, match="between -1 and 1"):
        margin_bound([2.0], 0.5, 3)
