"""Is there a direction that has a positive product with each of some vectors? Exactly.

By Gordan's theorem there is, unless the origin is a convex combination of the vectors. The
first phase of the simplex method looks for such a combination, and if there is none its
dual solution is the direction. The tableau holds integers over one common denominator, so
nothing is rounded, and Bland's rule ends the search on the most degenerate input.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

from hornbook.theory._family import Point


def positive_direction(vectors: Sequence[Point]) -> Point | None:
    """Return w with w . v > 0 for every vector v, or None if there is none."""
    # A column is a vector with a 1 below it, for the equation that the shares add up to 1.
    columns = [_whole((*vector, Fraction(1))) for vector in vectors]
    n_rows = len(columns[0])
    rows = [
        [*entries, *(int(other == row) for other in range(n_rows)), int(row == n_rows - 1)]
        for row, entries in enumerate(zip(*columns, strict=True))
    ]
    # Each equation has a slack of its own, and the cost is their sum.
    costs = [*(-sum(column) for column in columns), *[0] * n_rows, -1]
    basis = list(range(len(columns), len(columns) + n_rows))
    denominator = 1
    while costs[-1] != 0:
        entering = next((index for index, cost in enumerate(costs[:-1]) if cost < 0), None)
        if entering is None:
            slack_costs = costs[len(columns) : -2]
            return tuple(Fraction(cost - denominator, denominator) for cost in slack_costs)
        *_, leaving = min(
            (Fraction(row[-1], row[entering]), basis[index], index)
            for index, row in enumerate(rows)
            if row[entering] > 0
        )
        pivot = rows[leaving]
        for row in (*rows, costs):
            if row is not pivot:
                factor = row[entering]
                row[:] = [
                    (entry * pivot[entering] - factor * above) // denominator
                    for entry, above in zip(row, pivot, strict=True)
                ]
        basis[leaving], denominator = entering, pivot[entering]
    return None


def _whole(vector: Point) -> list[int]:
    scale = math.lcm(*(entry.denominator for entry in vector))
    return [entry.numerator * (scale // entry.denominator) for entry in vector]
