import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.random import default_rng
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hornbook
from hornbook import InputError, compare
from tests.support import PENGUINS

QUICK = "naive_bayes,logistic,tree"


def table(n_rows=400, signal=2.0, seed=0):
    random = default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    amount = signal * frame.a + random.normal(size=n_rows)
    return frame.assign(y=np.where(amount > 0, "yes", "no")), amount


def timeless(result):
    plain = result.to_dict()
    return {**plain, "notes": 0, "learners": [{**one, "seconds": 0} for one in plain["learners"]]}


def codes(result):
    return [(finding.code, finding.column) for finding in result.warnings]


@pytest.fixture(scope="module")
def penguins():
    return compare(PENGUINS, "species")


def test_every_classifier_is_tuned_and_ranked(penguins):
    plain = json.loads(json.dumps(penguins.to_dict(), allow_nan=False))
    assert (plain["task"], plain["metric"], plain["rows"]) == ("classification", "accuracy", 344)
    *learners, baseline = plain["learners"]
    assert len(learners) == 7
    assert all(one["score"] > 0.93 and one["params"] for one in learners)
    assert [one["score"] for one in learners] == sorted(
        (o["score"] for o in learners), reverse=True
    )
    assert (baseline["name"], baseline["score"]) == ("baseline", pytest.approx(152 / 344))
    assert (plain["verdict"], plain["chosen"]) == ("too_close", "logistic")


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_frame_gives_the_files_result(penguins, read):
    assert timeless(compare(read(PENGUINS), "species")) == timeless(penguins)


def test_the_result_does_not_depend_on_the_threads():
    frame, _ = table(1000)
    frame = frame.join(pd.DataFrame(default_rng(1).normal(size=(1000, 15))).add_prefix("x"))
    assert timeless(compare(frame, "y", n_jobs=1)) == timeless(compare(frame, "y", n_jobs=3))


def test_every_learner_can_be_fitted_saved_and_used(penguins, tmp_path):
    truth = pd.read_csv(PENGUINS).species
    for entry in penguins.learners[:-1]:
        hornbook.save(penguins.fit(entry.name), tmp_path / entry.name)
        assert (hornbook.load(tmp_path / entry.name).predict(PENGUINS) == truth).mean() > 0.95


def test_the_score_is_that_of_a_plain_nested_search():
    frame, amount = table(1000, signal=0.1)
    X, y = frame[["a", "b", "c"]].to_numpy(), amount.to_numpy()
    result = compare(frame.assign(y=y), "y", metric="mae", learners="linear")
    grid = {"ridge__alpha": [one["alpha"] for one in result["linear"].evaluation.settings]}
    parts, errors = result.workshop.plan.parts[0], []
    for part in range(5):
        train = parts != part
        search = GridSearchCV(
            make_pipeline(StandardScaler(), hornbook.Ridge()),
            grid,
            scoring="neg_mean_absolute_error",
            cv=PredefinedSplit(parts[train]),
        )
        errors += list(abs(search.fit(X[train], y[train]).predict(X[~train]) - y[~train]))
    assert result["linear"].score == pytest.approx(np.mean(errors), rel=1e-9)


def test_a_learner_that_alone_fits_is_the_clear_winner():
    frame, _ = table()
    result = compare(frame.assign(y=frame.a * frame.b > 0), "y", learners="logistic,svm_rbf")
    assert (result.verdict, result.chosen) == ("clear_winner", "svm_rbf")
    assert result["logistic"].gap.low > 0.2


@pytest.mark.parametrize("metric", ["accuracy", "auc", "log_loss", "f1", "balanced_accuracy"])
def test_noise_has_no_signal_and_a_signal_is_found(metric):
    options = {"metric": metric, "learners": "logistic,svm_linear,neighbors"}
    assert compare(table(signal=0)[0], "y", **options).verdict == "no_signal"
    assert compare(table()[0], "y", **options).verdict in ("too_close", "clear_winner")


@pytest.mark.parametrize("metric", ["r2", "rmse", "mae"])
def test_regression_does_not_mind_the_targets_offset_or_units(metric):
    frame, amount = table()
    plain = compare(frame.assign(y=amount), "y", metric=metric)
    moved = compare(frame.assign(y=1.7e9 + 1000 * amount), "y", metric=metric)
    assert plain.chosen == moved.chosen == "linear"
    for entry in plain.learners:
        factor = 1 if metric == "r2" else 1000
        assert moved[entry.name].score == pytest.approx(factor * entry.score, rel=1e-2)


@pytest.mark.parametrize("kind", ["words", "number", "gaps", "multiple", "logarithm"])
def test_a_column_that_gives_away_the_target_is_named(kind):
    frame, amount = table()
    is_yes = frame.y == "yes"
    frame = {
        "words": frame.assign(leak=np.where(is_yes, "paid", "open")),
        "number": frame.assign(leak=amount),
        "gaps": frame.assign(leak=frame.b.where(is_yes)),
        "multiple": frame.assign(y=amount, leak=1.2 * amount),
        "logarithm": frame.assign(y=np.exp(amount), leak=amount),
    }[kind]
    result = compare(frame, "y", learners="tree")
    assert (result.verdict, codes(result)[0]) == ("suspicious", ("target_leak", "leak"))
    assert "--drop leak" in result.warnings[0].message
    assert compare(frame, "y", learners="tree", drop="leak").verdict != "suspicious"


def test_copied_rows_are_reported_and_can_be_dropped():
    frame = pd.concat([table(200, signal=0)[0]] * 2)
    result = compare(frame, "y", learners="neighbors")
    assert (result.verdict, codes(result)[0]) == ("suspicious", ("duplicate_rows", None))
    fixed = compare(frame, "y", learners="neighbors", drop_duplicates=True)
    assert (fixed.verdict, fixed.to_dict()["rows"]) == ("no_signal", 200)


def test_rows_that_coincide_by_chance_are_no_leak():
    frame, _ = table()
    frame[["a", "b", "c"]] = frame[["a", "b", "c"]] > 0
    assert ("duplicate_rows", None) not in codes(compare(frame, "y", learners=QUICK))


@pytest.mark.parametrize("metric", ["accuracy", "auc", "log_loss"])
def test_a_class_of_one_row_breaks_no_learner(metric):
    frame, _ = table(60)
    frame.loc[0, "y"] = "maybe"
    result = compare(frame, "y", metric=metric)
    assert [entry.error for entry in result.learners] == [None] * 8
    assert ("rare_class", "y") in codes(result)
    assert compare(frame, "y", learners=QUICK, drop_rare=10).to_dict()["classes"] == ["no", "yes"]


def test_a_best_setting_at_the_edge_is_reported_and_wide_looks_further():
    frame, _ = table(1000)
    frame = frame.assign(b=frame.a + 1e-2 * frame.b, y=frame.b > 0)
    narrow = compare(frame, "y", learners="logistic", metric="log_loss")
    wide = compare(frame, "y", learners="logistic", metric="log_loss", wide=True)
    assert codes(narrow) == [("grid_edge", None)]
    assert wide["logistic"].score < narrow["logistic"].score


def test_groups_take_away_what_was_only_memorised():
    random = default_rng(0)
    person = np.arange(400) // 10
    X = random.normal(size=(40, 3))[person] + 0.01 * random.normal(size=(400, 3))
    frame = pd.DataFrame(X, columns=list("abc")).assign(person=person, y=person % 2)
    assert compare(frame, "y", learners="neighbors", drop="person")["neighbors"].score > 0.99
    assert compare(frame, "y", learners="neighbors", group="person").verdict == "no_signal"


def test_time_takes_away_what_was_only_interpolated():
    day = np.arange(400.0)
    frame = pd.DataFrame({"day": day, "trend": np.sqrt(day), "y": np.sin(day / 9)})
    assert compare(frame, "y", learners="neighbors", drop="day")["neighbors"].score > 0.99
    assert compare(frame, "y", learners="neighbors", time="day").verdict == "no_signal"


def test_rows_without_a_target_and_row_numbers_are_left_out():
    frame = table()[0].sort_values("y").assign(id=np.arange(400))
    frame.loc[frame.index < 7, "y"] = None
    plain = compare(frame, "y", learners=QUICK).to_dict()
    assert plain["rows"] == 393
    assert "Left out 7 rows without a target." in plain["notes"]
    assert [column["column"] for column in plain["left_out"]] == ["id"]


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (2, {}, "accuracy"),
        (5, {}, "accuracy"),
        (5, {"task": "regression"}, "r2"),
        (5, {"metric": "rmse"}, "rmse"),
        (30, {}, "r2"),
        (30, {"task": "classification"}, "accuracy"),
    ],
)
def test_the_task_is_inferred_unless_given(values, options, expected):
    frame = table()[0].assign(y=np.arange(400) % values)
    assert compare(frame, "y", learners="tree", **options).to_dict()["metric"] == expected


def test_a_lopsided_target_is_scored_by_auc():
    frame, amount = table()
    assert compare(frame.assign(y=amount > 3.5), "y", learners=QUICK).to_dict()["metric"] == "auc"


def test_a_learner_that_fails_keeps_its_row(monkeypatch):
    def fail(*_):
        raise ZeroDivisionError("out of\nluck")

    monkeypatch.setattr(hornbook.LogisticRegression, "_tuning_path", fail)
    last = compare(table()[0], "y", learners=QUICK).learners[-1]
    assert (last.name, last.score, last.error) == ("logistic", None, "failed: out of luck")
    with pytest.raises(InputError, match="No learner finished: logistic failed: out of luck"):
        compare(table()[0], "y", learners="logistic")


def test_the_time_limit_keeps_the_cheapest_learner():
    result = compare(table()[0], "y", time_limit=0)
    assert "Use naive Bayes, the clear winner of those that finished" in result.explanation
    assert result["svm_rbf"].error == "stopped by the time limit"


def test_ctrl_c_keeps_what_has_finished(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(hornbook.DecisionTreeClassifier, "_tuning_path", interrupt)
    result = compare(table()[0], "y")
    assert result.interrupted
    finished = {entry.name for entry in result.learners if entry.score}
    assert finished == {"baseline", "naive_bayes", "logistic"}
    assert result["tree"].error == result["svm_rbf"].error == "stopped by Ctrl-C"


def test_a_quadratic_learner_says_that_it_tuned_on_a_sample():
    result = compare(table(20_000)[0], "y", learners="neighbors")
    assert result["neighbors"].note == "tuned on a sample of 10,000 rows"


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (None, {"target": "Y2"}, "Did you mean 'y'"),
        (None, {"drop": "aa"}, "Did you mean 'a'"),
        (None, {"drop": list("abc")}, "No column is left"),
        (None, {"metric": "acuracy"}, "Did you mean 'accuracy'"),
        (None, {"metric": "r2"}, "Regression needs numbers"),
        (None, {"metric": "auc", "task": "regression"}, "metric for classification"),
        (None, {"learners": "logistc"}, "Did you mean 'logistic'"),
        (None, {"group": "y"}, "is the target"),
        (None, {"group": "a", "time": "b"}, "not both"),
        (lambda frame: frame.head(6), {}, "at least 10"),
        (lambda frame: frame.assign(y="same"), {}, "one value"),
        (lambda frame: frame.assign(y="n" + frame.a.astype(str)), {}, "too many for classes"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(change, options, cause):
    frame, _ = table()
    with pytest.raises(InputError, match=cause):
        compare(change(frame) if change else frame, **{"target": "y", **options})


@pytest.mark.parametrize(
    ("name", "target", "least"),
    [
        ("credit", "Status", 0.785),
        ("spam", "type", 0.935),
        ("ames", "Sale_Price", 0.84),
        ("diamonds", "price", 0.97),
    ],
)
def test_real_tables_get_sensible_leaderboards(data_dir, name, target, least):
    result = compare(data_dir / "tabular" / f"{name}.csv.gz", target)
    assert result.verdict in ("clear_winner", "too_close")
    assert result.learners[0].score > least
    assert result.learners[-1].name == "baseline"


def test_the_model_chosen_for_adult_errs_on_under_14_percent_of_the_test_file(data_dir):
    train, test = (data_dir / "tabular" / f"adult_{part}.csv.gz" for part in ("train", "test"))
    assert (compare(train, "income").model.predict(test) != pd.read_csv(test).income).mean() < 0.14
