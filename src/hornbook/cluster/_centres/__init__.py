"""The solver behind k-means and k-medians.

- `lloyd`: the loop, over any partition of the rows.
- `means`, `medians`: the partitions, which label the rows and propose better centres.
- `nearest`: a row's nearest centre, exactly. `screening` and `bounds` find it sooner.
- `seeding`, `sampling`: where the centres start.
"""
