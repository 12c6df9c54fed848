import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from scipy.cluster.hierarchy import linkage
from sklearn.metrics import silhouette_score

from hornbook import choose_k


def grid_of_groups(k, size, seed=0):
    groups = np.arange(k * size) % k
    return 15.0 * np.c_[groups // 5, groups % 5] + default_rng(seed).normal(size=(k * size, 2))


@pytest.mark.parametrize(
    ("name", "k"), [("s1", 15), ("s2", 15), ("r15", 15), ("hepta", 7), ("tetra", 4), ("d31", 31)]
)
def test_finds_the_true_k_of_published_sets(data_dir, name, k):
    X = pd.read_csv(data_dir / "clustering" / f"{name}.csv.gz").drop(columns="label")
    assert choose_k(X).k == k


@pytest.mark.parametrize(("k", "size"), [(2, 5), (3, 40), (8, 30), (27, 20)])
def test_finds_groups_few_and_many(k, size):
    choice = choose_k(grid_of_groups(k, size))
    assert choice.k == k
    assert choice.runner_up not in (1, k, None)


@pytest.mark.parametrize("shape", [(30, 1), (100, 2), (500, 2), (300, 6), (60, 100)])
@pytest.mark.parametrize("seed", range(2))
def test_uniform_noise_has_one_cluster(shape, seed):
    assert choose_k(default_rng(seed).uniform(size=shape), 10).k == 1


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.normal(size=(400, 3)) * [9, 1, 1],
        lambda random: random.lognormal(size=(400, 2)),
        lambda random: random.integers(1, 6, size=(400, 2)),
        lambda random: np.hstack([np.eye(4)[random.integers(4, size=400)] for _ in range(6)]),
    ],
    ids=["a long cloud", "long tails", "ratings", "unrelated categories"],
)
def test_shape_alone_makes_no_clusters(draw):
    assert choose_k(draw(default_rng(0))).k == 1


def test_groups_are_found_among_columns_of_noise():
    X = default_rng(0).normal(size=(450, 40))
    X[:, :3] += 6 * np.eye(3)[np.arange(450) % 3]
    assert choose_k(X, 8).k == 3


def test_the_evidence_is_what_its_definitions_say():
    X = grid_of_groups(3, 40)
    groups = np.arange(120) % 3
    evidence = choose_k(X, 6).evidence
    heights = linkage(X, "ward")[:, 2]
    assert [entry.k for entry in evidence] == [1, 2, 3, 4, 5, 6]
    assert evidence[0].cost == pytest.approx(120 * X.var(axis=0).sum())
    assert evidence[2].cost == pytest.approx(
        sum(40 * X[groups == g].var(axis=0).sum() for g in range(3))
    )
    assert evidence[2].silhouette == pytest.approx(silhouette_score(X, groups))
    assert evidence[2].ward_jump == pytest.approx((heights[-2] / heights[-3]) ** 2)
    assert (np.diff([entry.cost for entry in evidence]) <= 0).all()
    # Three equal slices of a uniform line leave a ninth of its variation.
    line = choose_k(default_rng(0).normal(size=(2000, 1)), 3).evidence
    assert line[2].gap == pytest.approx(np.log(line[0].cost / 9 / line[2].cost), abs=0.04)


def test_units_and_threads_change_nothing():
    X = grid_of_groups(4, 30)
    plain, moved = choose_k(X, 8, n_jobs=1), choose_k(1000 * X + 1.7e9, 8)
    assert (moved.k, moved.runner_up) == (plain.k, plain.runner_up)
    assert choose_k(X, 8, n_jobs=3).evidence == plain.evidence


def test_many_rows_are_sampled():
    choice = choose_k(grid_of_groups(3, 20_000), 5, max_rows=300)
    assert (choice.k, len(set(choice.rows)), len(choice.linkage_matrix)) == (3, 300, 299)


def test_copies_of_a_few_rows():
    choice = choose_k(np.eye(3).repeat(10, axis=0))
    assert (choice.k, len(choice.evidence)) == (3, 3)
    assert np.isfinite(choice.evidence[2]).all()
    constant = choose_k(np.ones((9, 2)))
    assert (constant.k, constant.runner_up) == (1, None)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="max_k must be"):
        choose_k(np.eye(3), 0)
    with pytest.raises(ValueError, match="NaN"):
        choose_k([[0.0], [np.nan]])


@pytest.mark.parametrize("shape", [(240, 90), (80, 300)])
def test_a_wide_table_gives_the_evidence_of_all_its_columns(shape):
    groups = np.arange(shape[0]) % 4
    X = default_rng(0).normal(size=(4, shape[1]))[groups] + default_rng(1).normal(size=shape)
    choice = choose_k(X, 6)
    within = sum(len(X) / 4 * X[groups == g].var(axis=0).sum() for g in range(4))
    assert choice.k == 4
    assert within <= choice.evidence[3].cost <= 1.005 * within
    assert choice.evidence[3].silhouette == pytest.approx(silhouette_score(X, groups))
