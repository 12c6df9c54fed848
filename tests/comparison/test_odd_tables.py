"""Tables on which a verdict or a warning could easily be wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

from benchmarks import verdicts
from hornbook import InputError, ReadOptions, compare
from hornbook.analysis.comparison.folds import Plan, Split
from hornbook.analysis.comparison.ordering import orders_rows
from tests.comparison.test_compare import QUICK, codes, table


@pytest.mark.parametrize("cell", [40, 1e3, 1e9])
def test_a_learner_is_not_chosen_for_being_erratic(cell):
    frame, amount = table()
    frame.loc[0, "a"] = cell
    result = compare(frame.assign(y=amount), "y", learners="linear,tree")
    assert result["linear"].score < 0.3 < result["tree"].score
    assert result.chosen == "tree"


def test_predictions_too_wild_to_score_fail_only_their_learner():
    frame, amount = table()
    frame.loc[0, "a"] = 1e200
    result = compare(frame.assign(y=1e90 * amount), "y", learners="linear,tree")
    assert (result.chosen, result.verdict) == ("tree", "clear_winner")
    assert "too wild" in result["linear"].error


@pytest.mark.parametrize("metric", ["r2", "rmse", "mae"])
def test_a_blind_guess_that_is_far_off_in_some_periods_does_not_hide_a_signal(metric):
    frame, amount = table(350, signal=0)
    level = np.repeat([0, 0, 1, 1, 1, 20, 1], 50) + frame.a
    frame = frame.assign(day=np.arange(350), a=level, y=level + 0.05 * amount)
    result = compare(frame[["day", "a", "y"]], "y", time="day", metric=metric, learners="linear")
    assert result.verdict == "clear_winner"
    assert 0 < result["baseline"].gap.low < result["baseline"].gap.value


def test_a_signal_that_hardly_moves_the_accuracy_is_found():
    random = default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1000, 4)))
    result = compare(frame.assign(y=0.6 * frame[0] + random.normal(size=1000) > 1.3), "y")
    assert result.to_dict()["metric"] == "accuracy"
    assert result["baseline"].is_tied
    assert result.verdict == "too_close"
    assert "ranks the rows" in result.explanation


@pytest.mark.parametrize("design", [(300, 2, {"group": "site"}), (300, 2, {"time": "day"})])
def test_a_signal_is_found_with_few_groups_or_periods_and_noise_is_not(design):
    def claims(signal):
        tables = (verdicts.table(seed, *design, signal) for seed in range(6))
        results = (compare(one, "y", learners="logistic", **design[2]) for one in tables)
        return sum(result.verdict != "no_signal" for result in results)

    assert (claims(0.0), claims(0.7)) == (0, 6)


def test_a_regression_that_ranks_the_rows_but_misses_their_level_is_not_advised():
    frame, amount = table(700, signal=0)
    day = np.arange(700)
    frame = frame.assign(day=day, a=frame.a + 6 * (day // 100 == 6), y=frame.a + 0.1 * amount)
    result = compare(frame[["day", "a", "y"]], "y", time="day", learners="linear")
    assert result.verdict == "no_signal"
    assert "the rows can be ranked" in result.explanation


@pytest.mark.parametrize(("metric", "leeway"), [("log_loss", 0), ("accuracy", 0.015)])
def test_a_classifier_that_ranks_the_rows_but_loses_to_a_blind_guess_is_not_advised(metric, leeway):
    day, refusals = np.arange(700), 0
    for seed in range(4):
        a, noise = default_rng(seed).normal(size=(2, 700))
        frame = pd.DataFrame({"day": day, "a": a + 6 * (day >= 500), "y": a + noise > 0.8})
        result = compare(frame, "y", time="day", metric=metric, learners="logistic")
        assert result["baseline"].is_tied
        behind = result["logistic"].gap.value if result["logistic"].gap else 0
        assert (result.verdict == "no_signal") == (behind > leeway)
        refusals += "the rows can be ranked" in result.explanation
    assert refusals > 1


@pytest.mark.parametrize("n_groups", [10, 40])
def test_two_groups_in_a_fold_can_be_in_order_by_chance(n_groups):
    y = np.arange(1000) % n_groups
    units, parts = y, (y % 5)[None]
    folds = [Split(0, tuple({*range(5)} - {part}), (part,)) for part in range(5)]
    plan = Plan(parts, [], folds, units, y, "")
    assert orders_rows(y[None], y, plan, 7) == (n_groups > 10)


@pytest.mark.parametrize("metric", ["auc", "balanced_accuracy"])
def test_a_few_rows_of_a_class_prove_a_signal_only_if_they_are_enough(metric):
    def verdict(n_rare, shift, seed):
        is_rare = np.arange(1000) < n_rare
        frame = pd.DataFrame(default_rng(seed).normal(size=(1000, 4)) + shift * is_rare[:, None])
        return compare(frame.assign(y=is_rare), "y", metric=metric, learners=QUICK).verdict

    assert {verdict(2, 0, seed) for seed in range(12)} == {"no_signal"}
    assert verdict(20, 2, 0) in ("too_close", "clear_winner")


def test_what_tells_groups_apart_is_no_leak_and_six_groups_prove_nothing():
    site = np.arange(1000) % 6
    for seed in range(8):
        random = default_rng(seed)
        X = random.normal(size=(6, 2))[site] + 0.05 * random.normal(size=(1000, 2))
        frame = pd.DataFrame(X).assign(site=site, y=site % 2)
        result = compare(frame, "y", group="site", learners=QUICK)
        assert result.verdict == "no_signal"


def test_a_leak_of_a_rare_class_is_found():
    frame, _ = table(20_000)
    is_fraud = np.arange(20_000) % 500 == 0
    frame = frame.assign(y=is_fraud, refund=frame.b.abs() * is_fraud + is_fraud)
    assert codes(compare(frame, "y", learners="naive_bayes")) == [("target_leak", "refund")]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_leak_with_gaps_is_found_beside_one_vast_target(sign):
    frame, amount = table()
    y = amount.clip(lower=0).where(frame.c > 1, 0.0).mask(frame.index == 0, 1e4)
    leak = (sign * y + 10 * frame.b).mask(frame.index % 50 == 1)
    result = compare(frame.assign(y=y, leak=leak), "y", learners="linear")
    assert ("target_leak", "leak") in codes(result)


def test_rows_that_coincide_because_columns_are_related_spoil_nothing():
    random = default_rng(0)
    town, kind = random.integers(30, size=(2, 1000))
    frame = pd.DataFrame(np.hstack([random.normal(size=(30, 3))[key] for key in (town, kind)]))
    frame["y"] = frame[0] + random.normal(size=1000) > 0
    assert compare(frame, "y", learners="logistic").verdict == "clear_winner"


def test_the_same_values_at_a_later_time_are_no_copy():
    frame = pd.concat([table(200)[0]] * 2).assign(day=np.arange(400))
    assert codes(compare(frame, "y", time="day", learners="naive_bayes")) == []
    result = compare(frame, "y", time="day", learners="naive_bayes", drop_duplicates=True)
    assert result.to_dict()["rows"] == 400


def test_an_identifier_that_repeats_suggests_groups():
    frame = table()[0].assign(patient_id=np.arange(400) // 4)
    [warning] = compare(frame, "y", learners="naive_bayes").warnings
    assert (warning.code, warning.fix) == ("repeated_id", ("--group", "patient_id"))
    assert compare(frame, "y", learners="naive_bayes", group="patient_id").warnings == []


def test_the_better_of_two_values_is_no_edge_of_a_grid():
    frame, amount = table(3000, signal=0)
    result = compare(
        frame.assign(y=frame.a + frame.b + frame.c + 0.5 * amount), "y", learners="tree"
    )
    assert (result["tree"].params["min_samples_leaf"], result.warnings) == (10, [])


@pytest.mark.parametrize(
    ("labels", "missing", "n_classes"),
    [
        (["yes", "no", "NA"], (), 2),
        (["TRUE", "FALSE", "NA"], (), 2),
        (["yes", "no", "n/a"], ("",), 3),
        (["EU", "APAC", "NA"], (), 3),
        (["yes", "NA"], (), 2),
    ],
)
def test_na_in_a_target_is_no_class_unless_it_must_be(labels, missing, n_classes):
    frame = table()[0].assign(y=np.resize(labels, 400))
    result = compare(frame, "y", learners="naive_bayes", reading=ReadOptions(missing=missing))
    assert len(result.model.labels) == n_classes


def test_keep_brings_back_an_identifier_free_text_or_the_time():
    frame = table(300)[0].assign(
        id=np.arange(300),
        remark=[f"seen on visit {row}" for row in range(300)],
        day=pd.date_range("2024-01-01", periods=300),
    )
    result = compare(frame, "y", learners="tree", time="day", keep=["ID", "remark", "day"])
    assert result.to_dict()["features"] == ["a", "b", "c", "id", "remark", "day"]
    # A level for each row must not crowd out the columns that matter.
    assert compare(frame, "y", learners="tree", keep="remark")["tree"].score > 0.75


@pytest.mark.parametrize("labels", [[0, 1], [0.5, 2.0], [False, True], ["no", "yes"]])
def test_a_frame_with_numbers_for_names_gets_predictions_equal_to_its_cells(labels):
    frame = table()[0].set_axis(range(4), axis=1)
    frame[3] = np.array(labels)[(frame[3] == "yes").astype(int)]
    model = compare(frame, 3, drop=1, learners="naive_bayes").model
    assert (model.predict(frame) == frame[3]).mean() > 0.8


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (["x", ""], {}, "'x' or blank"),
        ([np.nan], {}, "has 0. Left out 400 rows without a target"),
        ([0, 1], {"keep": "y"}, "is the target"),
        ([0, 1], {"keep": "a", "drop": "A"}, "both --drop and --keep"),
    ],
)
def test_refusals_name_the_cause(y, options, cause):
    with pytest.raises(InputError, match=cause):
        compare(table()[0].assign(y=np.resize(y, 400)), "y", **options)


def test_a_learners_error_names_the_tables_column():
    X = np.random.default_rng(0).normal(size=(60, 2))
    frame = pd.DataFrame({"size": X[:, 0], "vast": 1e300 * X[:, 1], "y": X[:, 0] > 0})
    assert "column 'vast'" in compare(frame, "y", learners="naive_bayes,tree")["naive_bayes"].error


@pytest.mark.parametrize("n_classes", [2, 30])
def test_a_leak_in_many_small_pieces_is_found_among_many_columns(n_classes):
    random = np.random.default_rng(0)
    account = random.permutation(900) % 60
    frame = pd.DataFrame(random.normal(size=(900, 200))).add_prefix("x")
    frame = frame.assign(account=account, y=[f"c{code % n_classes}" for code in account])
    result = compare(frame, "y", learners="naive_bayes")
    assert [column for code, column in codes(result) if code == "target_leak"] == ["account"]
