import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

from hornbook import InputError
from hornbook.analysis.comparison.folds import make_plan
from hornbook.analysis.comparison.gaps import paired_gap
from hornbook.analysis.comparison.metrics import METRICS
from hornbook.analysis.comparison.problem import Question, pose
from hornbook.tables import table_from_frame


def visits(n_rows=600):
    random = default_rng(0)
    return pd.DataFrame(
        {
            "x": random.normal(size=n_rows),
            "patient": random.integers(0, 40, n_rows),
            "day": random.integers(0, 90, n_rows),
            "y": np.repeat(["a", "b", "c"], [n_rows - 110, 100, 10]),
        }
    )


def plan_for(frame, **options):
    return make_plan(pose(table_from_frame(frame), Question("y", **options)))


def pairs_of_row_sets(plan):
    """Every (fitted, scored) pair of row sets, inner and outer."""
    for fold in plan.outer:
        yield plan.rows(fold.repeat, fold.train), plan.rows(fold.repeat, fold.held_out)
        for split, part in plan.checks(fold):
            yield plan.rows(split.repeat, split.train), plan.rows(split.repeat, (part,))


@pytest.mark.parametrize("options", [{}, {"group": "patient"}, {"time": "day"}])
def test_tuning_never_sees_the_rows_that_its_fold_is_scored_on(options):
    plan = plan_for(visits(), **options)
    for fold in plan.outer:
        tested = set(plan.rows(fold.repeat, fold.held_out))
        assert plan.checks(fold)
        for split, part in plan.checks(fold):
            assert tested.isdisjoint(plan.rows(split.repeat, (*split.train, part)))
    assert all(set(train).isdisjoint(test) for train, test in pairs_of_row_sets(plan))


def test_folds_are_stratified_and_repeated_on_a_small_table():
    frame = visits()
    plan = plan_for(frame)
    assert (len(plan.outer), len(plan.inner)) == (10, 20)
    assert (plan.parts[0] != plan.parts[1]).any()
    for parts in plan.parts:
        assert (pd.crosstab(parts, frame.y).to_numpy() == [98, 20, 2]).all()


def test_a_group_is_never_on_both_sides():
    frame = visits()
    for train, test in pairs_of_row_sets(plan_for(frame, group="patient")):
        assert set(frame.patient[train]).isdisjoint(frame.patient[test])


def test_by_time_only_the_past_is_learned_from():
    frame = visits()
    for train, test in pairs_of_row_sets(plan_for(frame, time="day")):
        assert frame.day[train].max() < frame.day[test].min()


def test_a_sample_keeps_every_class_in_proportion():
    frame = visits()
    rows = plan_for(frame).sample(np.arange(600), 60)
    assert frame.y[rows].value_counts().to_dict() == {"a": 49, "b": 10, "c": 1}


@pytest.mark.parametrize(("option", "cause"), [("group", "3 groups"), ("time", "4 periods")])
def test_too_few_groups_or_times_are_refused(option, cause):
    with pytest.raises(InputError, match=cause):
        plan_for(visits().assign(day=np.arange(600) % 2), **{option: "day"})


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("score", [0.0, 1.0])
def test_learners_that_agree_on_every_row_still_get_an_interval(name, score):
    plan = plan_for(visits())
    same = np.full(plan.parts.shape, score)
    gap = paired_gap(same, same, np.arange(600) % 2, plan, METRICS[name], 7)
    assert gap.low < gap.value == 0 < gap.high


def test_the_interval_is_nadeau_and_bengios_with_bonferronis_rule():
    plan = plan_for(visits(5000))
    differences = np.where(np.arange(5000) % 2, 1.0, -1.0)[None]
    gap = paired_gap(
        differences, 0 * differences, np.arange(5000) % 2, plan, METRICS["accuracy"], 5
    )
    fold_variance = max(1 / 1000, pd.Series(differences[0]).groupby(plan.parts[0]).mean().var())
    assert gap.high == pytest.approx(2.577 * np.sqrt(fold_variance * (1 / 5 + 1 / 4)), rel=1e-3)


def test_rows_of_one_group_count_as_one_piece_of_evidence():
    frame = visits(2000)
    y = frame.x.to_numpy()
    differences = default_rng(3).normal(size=40)[frame.patient][None]
    by_row, by_group = (
        paired_gap(differences, 0 * differences, y, plan_for(frame, **options), METRICS["mae"], 1)
        for options in ({}, {"group": "patient"})
    )
    assert by_group.high - by_group.value > 4 * (by_row.high - by_row.value)
