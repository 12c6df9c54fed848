"""Exact nearest-neighbour search, for the neighbour learners and for linkage.

`index` is the way in. It chooses between `walk`, on a kd-tree, and `scan`, which compares
every pair through one of the `filters`; `direct` needs neither. All hand their candidates to
a `shortlist`, which alone decides the answer.
"""
