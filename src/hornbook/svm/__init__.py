"""Support vector machines.

`svc` is the estimator: it reads its parameters with `named_kernels`, and predicts through
`machines`. `training` cuts a table into `pairs` of classes, each a `problem` whose solution is
proved by its duality gap. The solvers are:

==========  ==========================  =====================================================
kernel      small pairs, in batches     one pair at a time
==========  ==========================  =====================================================
any         `small_pairs`, by `smo`     `decomposition`: `rounds` of `smo` on a `working_set`
linear      `active_set`                `aggregation`, if the columns are very few;
                                        `interior_point`, with `screening` if the data is tall;
                                        `coordinate_descent` if it is wide and sparse
==========  ==========================  =====================================================

Kernel solvers see the data as a `gram`, and linear ones as a `design`. `linear` chooses among
them all, and `low_rank` turns a kernel problem on which SMO crawls into a linear one.
`rounding` makes a linear model's gap allow for the rounding of its decision values.
"""

from hornbook.svm.svc import SVC

__all__ = ["SVC"]
