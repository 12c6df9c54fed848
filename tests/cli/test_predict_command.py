import csv
import io

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

import hornbook
from hornbook.cli.rows import RowWriter, write_rows
from hornbook.modelfile import TableModel
from hornbook.tables import Encoding, ReadOptions, choose_features, limits, read_table
from tests.support import PENGUINS, run_command

TRAINING = "x,colour,y\n" + "".join(
    f"{row * 3 + 0.5},{'red' if row % 2 else 'blue'},{row * 6 + 1 + 10 * (row % 2)}\n"
    for row in range(12)
)


def fitted(path, estimator, target):
    table = read_table(path)
    names, _ = choose_features(table, [target] if target else [])
    encoding = Encoding.fit(table, names, "scaled")
    y = table.column(target) if target else None
    estimator.fit(encoding.transform(table), y and y.values)
    return TableModel.of(table, encoding, estimator, target, y.levels if y else ())


@pytest.fixture
def predict(tmp_path):
    """Fit y = 2x + 10 [colour is red], unless given other rows, and apply it to a text."""

    def predict(text, *options, training=TRAINING, target="y"):
        (tmp_path / "old.csv").write_text(training, "utf-8")
        (tmp_path / "new.csv").write_text(text, "utf-8")
        model = fitted(tmp_path / "old.csv", hornbook.LinearRegression(), target)
        hornbook.save(model, tmp_path / "model", force=True)
        return run_command("predict", tmp_path / "model", tmp_path / "new.csv", *options)

    return predict


def rows_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def predictions(result):
    assert result.returncode == 0, result.stderr
    return [round(float(row[-1] or "nan"), 6) for row in rows_of(result.stdout)[1:]]


def test_classes_with_probabilities_and_a_score(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "rows_in_a_batch", lambda width: 50)
    model = fitted(PENGUINS, hornbook.GaussianNB(), "species")
    hornbook.save(model, tmp_path / "model")
    result = run_command("predict", tmp_path / "model", PENGUINS, "--output", tmp_path / "out.csv")
    written, original = pl.read_csv(tmp_path / "out.csv"), pl.read_csv(PENGUINS)
    added = ["prediction", *(f"probability_{label}" for label in model.labels)]
    assert written.columns == original.columns + added
    assert written.drop(added).equals(original)
    assert written["prediction"].to_list() == model.predict(original).tolist()
    assert_allclose(written[added[1:]].to_numpy(), model.predict_proba(PENGUINS))
    assert f"Accuracy {(written['prediction'] == written['species']).mean():.4f}" in result.stdout


def test_clusters_from_parquet(tmp_path):
    model = fitted(PENGUINS, hornbook.KMeans(3, random_state=0), None)
    hornbook.save(model, tmp_path / "model")
    pl.read_csv(PENGUINS).write_parquet(tmp_path / "rows")
    result = run_command("predict", tmp_path / "model", tmp_path / "rows")
    assert predictions(result) == model.estimator.labels_.tolist()
    assert rows_of(result.stdout)[1][:5] == ["Adelie", "Torgersen", "39.1", "18.7", "181"]


def test_columns_are_matched_by_name_and_surprises_are_counted(predict):
    result = predict('extra,Colour,x\na,RED,"1,200"\nb,green,1\nc,blue,lots\n')
    assert predictions(result) == [2410, 7, 34]
    assert rows_of(result.stdout)[1][:3] == ["a", "RED", "1,200"]
    assert "1 unseen category in 'colour', taken as missing, such as 'green'" in result.stderr
    assert "1 unreadable cell in 'x', taken as missing: 'lots' on line 4" in result.stderr


def test_only_data_rows_are_written_and_none_is_lost(predict):
    result = predict("Report;\n\nx;colour\n1,5;red\n2;blue;oops\n;blue\n3;blue\n;\n")
    assert_allclose(predictions(result), [13, np.nan, 34, 6])
    assert rows_of(result.stdout)[2] == ["2", "blue,oops", ""]
    assert "do not line up with the columns: line 5" in result.stderr


def test_regression_is_scored_across_batches(predict, monkeypatch):
    monkeypatch.setattr(limits, "rows_in_a_batch", lambda width: 3)
    truth = [1, 5, 4, 9, 8, 12, 11]
    rows = "".join(f"{x},blue,{y}\n" for x, y in enumerate([*truth, ""]))
    result = predict("x,colour,y\n" + rows)
    assert f"R² {r2_score(truth, 2 * np.arange(7)):.4f}" in result.stderr
    assert "7 rows with 'y'" in result.stderr


def test_the_training_files_conventions_settle_one_ambiguous_row(predict):
    german = TRAINING.replace(",", ";").replace(".", ",")
    assert predictions(predict("x;colour\n1.200;blue\n", training=german)) == [2400]
    assert predictions(predict("x;colour\n1.200;blue\n")) == [2.4]
    dated = "d,y\n" + "".join(f"{day}/01/2024,{day}\n" for day in range(13, 19))
    assert predictions(predict("d\n02/01/2024\n", training=dated)) == [2]


def test_a_later_batch_cannot_silently_contradict_an_earlier_one(predict, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "rows_in_a_batch", lambda width: 2)
    text = "x;colour\n1.200;red\n3;red\n4,5;red\n"
    result = predict(text, "--output", tmp_path / "out.csv")
    assert "--decimal" in result.stderr
    assert not (tmp_path / "out.csv").exists()
    assert predictions(predict(text, "--decimal", ",")) == [2410, 16, 19]


def test_without_a_header_the_target_may_be_absent(predict):
    training = "".join(f"{2 * x + z},{x}.0,{z}.0\n" for x, z in [(5, 1), (2, 2), (3, 7), (4, 1)])
    for text in ("5,1\n4,2\n", "0,5,1\n0,4,2\n"):
        assert predictions(predict(text, training=training, target="column 1")) == [11, 10]


def test_formulas_stay_text_and_numbers_stay_numbers(predict):
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "\t=1", "＝1"]
    others = ["-5", "-1.5e-3", "+7", "-3%", "-", "a=b", "<script>", 'a "b"\r\nc', "año"]
    text = io.StringIO()
    rows = ((-4, "blue", cell, 0) for cell in formulas + others)
    csv.writer(text).writerows([("x", "colour", "=name", "prediction"), *rows])
    header, *rows = rows_of(predict(text.getvalue()).stdout)
    assert header == ["x", "colour", "'=name", "prediction (2)", "prediction"]
    assert [row[2] for row in rows] == [f"'{cell}" for cell in formulas] + others
    assert_allclose([float(row[-1]) for row in rows], -8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,color\n1,red\n", "no column 'colour'. Did you mean 'color'"),
        ("a,b\n1,2\n", "not there: 'x' and 'colour'"),
        ("1,red\n2,red\n", "no header"),
        ("x,colour\n", "no rows"),
        ("x,colour\n" + "12%,red\n" * 9, "needs numbers in 'x', but line 2 has '12%'"),
    ],
)
def test_refusals_are_one_line_and_write_nothing(predict, text, message):
    result = predict(text)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr


def test_in_python_an_unreadable_number_warns_and_a_vast_one_is_finite():
    model = fitted(PENGUINS, hornbook.LogisticRegression(), "species")
    rows = pl.read_csv(PENGUINS)[:2].with_columns(year=pl.Series(["soon", "1.7e308"]))
    with pytest.warns(UserWarning, match="1 unreadable cell in 'year'"):
        assert_allclose(model.predict_proba(rows).sum(axis=1), 1)


def test_nothing_is_overwritten(predict, tmp_path):
    output = tmp_path / "out.csv"
    output.write_text("precious")
    assert "--force" in predict(TRAINING, "--output", output).stderr
    assert output.read_text() == "precious"
    assert predict(TRAINING, "--output", output, "--force").returncode == 0
    assert "inputs" in predict(TRAINING, "--output", tmp_path / "new.csv", "--force").stderr


def test_added_columns_line_up_with_the_rows_of_the_table(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "rows_in_a_batch", lambda width: 4)
    rows = [f"{x},{2 * x}" for x in range(1, 8)]
    source = tmp_path / "in.csv"
    source.write_text("\n".join(["a,b", *rows[:2], "1,2,3", *rows[2:], "28,56"]))
    added = {"copy": read_table(source).column("a").texts()}
    write_rows(source, ReadOptions(), tmp_path / "out.csv", False, added)
    written = rows_of((tmp_path / "out.csv").read_text())[1:]
    assert written.pop(2) == ["1", "2,3", ""]
    assert written == [[str(x), str(2 * x), str(x)] for x in range(1, 8)]


@pytest.mark.parametrize("batch", [2, 5, 100])
def test_a_last_row_of_unlabelled_totals_is_not_predicted(predict, monkeypatch, tmp_path, batch):
    monkeypatch.setattr(limits, "rows_in_a_batch", lambda width: batch)
    text = "x,colour\n" + "".join(f"{x},blue\n" for x in range(1, 6))
    assert predictions(predict(text + "15,blue\n")) == [2, 4, 6, 8, 10, 30]
    result = predict(text + "15,\n")
    assert predictions(result) == [2, 4, 6, 8, 10]
    assert "Skipped line 7, which holds the totals" in result.stderr
    assert len(hornbook.load(tmp_path / "model").predict(tmp_path / "new.csv")) == 5


def test_a_target_that_is_not_available_is_not_scored(tmp_path):
    hornbook.save(fitted(PENGUINS, hornbook.GaussianNB(), "species"), tmp_path / "model")
    pl.read_csv(PENGUINS)[:3].with_columns(
        species=pl.Series(["Adelie", "NA", "Emperor"])
    ).write_csv(tmp_path / "rows")
    result = run_command("predict", tmp_path / "model", tmp_path / "rows")
    assert "Accuracy 0.5000 on the 2 rows" in result.stderr


@pytest.mark.parametrize(
    ("labels", "respelt", "in_python"),
    [
        (["01", "02", "10"], ["1", "2", "10"], ["01", "02", "10"]),
        (["5%", "10%"], ["5 %", "10.0%"], ["5%", "10%"]),
        (["0,5", "1,50"], ["0.50", "1.5"], ["0,5", "1,50"]),
        (["$900", "$1,200"], ["$900.00", "$1200"], ["$900", "$1,200"]),
        (["0.0", "1.0"], ["0", "1"], [0.0, 1.0]),
        (["-1", "+1"], ["-1", "1"], [-1, 1]),
        (["7", "9" * 20], ["7.0", "9" * 20], ["7", "9" * 20]),
    ],
)
def test_classes_come_back_as_they_were_written(tmp_path, labels, respelt, in_python):
    def table(name, spellings, n_each):
        rows = [f"{9 * at + row / 64}\t{y}" for at, y in enumerate(spellings) for row in n_each]
        (tmp_path / name).write_text("\n".join(["x\tThe Class", *rows]))
        return tmp_path / name

    old, new = table("old.tsv", labels, range(20)), table("new.tsv", respelt, [7])
    options = ["--target", "the_class", "--learners", "tree", "--no-report", "--output", tmp_path]
    assert run_command("compare", old, *options).returncode == 0
    result = run_command("predict", tmp_path / "model.hornbook", new)
    header, *rows = rows_of(result.stdout)
    assert header[3:] == [f"probability_{label}" for label in labels]
    assert [row[2] for row in rows] == labels
    assert "Accuracy 1.0000" in result.stderr
    assert hornbook.load(tmp_path / "model.hornbook").predict(new).tolist() == in_python


@pytest.mark.parametrize("cell", ["a,b", 'a"b', "a\nb", "a\rb", "-1-2", "--3", "-4.5", "é", ""])
def test_one_odd_cell_among_bare_numbers_is_written_rightly(cell):
    RowWriter(file := io.BytesIO()).write([["1", cell, "-2"], np.arange(3)])
    guard = "'" * (cell in ("-1-2", "--3"))
    assert rows_of(file.getvalue().decode()) == [["1", "0"], [guard + cell, "1"], ["-2", "2"]]


def test_numbers_from_parquet_are_written_as_a_person_would(tmp_path):
    (tmp_path / "old.csv").write_text(TRAINING)
    hornbook.save(fitted(tmp_path / "old.csv", hornbook.Ridge(), "y"), tmp_path / "model")
    x = pl.Series([0.1, 10.0, None, -0.0, 1e22], dtype=pl.Float32)
    pl.DataFrame({"x": x, "colour": "red"}).write_parquet(tmp_path / "rows")
    rows = rows_of(run_command("predict", tmp_path / "model", tmp_path / "rows").stdout)
    assert [row[0] for row in rows] == ["x", "0.1", "10", "", "0", "1e+22"]


def test_a_folder_stands_for_its_model_and_swapped_arguments_are_named(tmp_path):
    model = tmp_path / "model.hornbook"
    hornbook.save(fitted(PENGUINS, hornbook.GaussianNB(), "species"), model)
    assert "Accuracy" in run_command("predict", tmp_path, PENGUINS).stderr
    for swapped in (model, tmp_path):
        assert "The model comes first" in run_command("predict", PENGUINS, swapped).stderr
