"""The solver behind k-means and k-medians.

- `lloyd`: the loop, over any partition of the rows.
- `means`, `medians`: the partitions, which label the rows and propose better centres.
- `tally`: the sums from which means, costs and variation follow.
- `nearest`: a row's nearest centre, exactly. `screening` and `bounds` find it sooner, and
  `searches` chooses among the three. `packing` lays the rows out for them.
- `seeding`, `local_search`, `sampling`: where the centres start.
"""
