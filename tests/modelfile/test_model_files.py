import json
import random
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

import hornbook
from hornbook import InputError, load, save
from hornbook._estimator.base import Estimator
from hornbook.modelfile import TableModel, holds_training_rows
from hornbook.tables import Encoding, table_from_frame
from tests.modelfile.examples import CLASSES, FOLDER, FRAME, LEARNERS, NAMES, ROW, X, fit, outputs


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.hornbook"


def members(name):
    with zipfile.ZipFile(FOLDER / f"{name}.hornbook") as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def write_zip(path, contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for member, content in contents.items():
            archive.writestr(member, content)
    return path


def test_every_estimator_has_an_example():
    capitalised = [getattr(hornbook, name) for name in hornbook.__all__ if name[0].isupper()]
    assert {kind.__name__ for kind in capitalised if issubclass(kind, Estimator)} == set(LEARNERS)


@pytest.mark.parametrize("name", NAMES)
def test_version_1_still_loads(name):
    expected = json.loads((FOLDER / f"{name}.json").read_text())
    assert_allclose(outputs(name, load(FOLDER / f"{name}.hornbook")), expected, 1e-6, 1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_model_is_the_saved_one(name, path, tmp_path):
    save(model := fit(name), path)
    loaded = load(path)
    assert_array_equal(outputs(name, loaded), outputs(name, model))
    save(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("y", [CLASSES, CLASSES.astype(object), ROW % 3 * 1.0, ROW % 2 == 0])
def test_labels_names_and_categories_keep_their_types(y, path):
    frame = pd.DataFrame({"año": X[:, 0], "colour": FRAME["colour"].to_list()})
    save(model := hornbook.GaussianNB().fit(frame, y), path)
    assert load(path).feature_names_in_.tolist() == ["año", "colour"]
    assert_array_equal(load(path).predict(frame), model.predict(frame), strict=True)


def test_parameters(path):
    kernel = hornbook.kernels.Polynomial([0, 1, 4])
    model = hornbook.SVC(kernel=kernel, C=np.inf, class_weight={0: 2, 1: np.float32(1)})
    save(model.fit([[0.0], [1.0]], [0, 1]), path)
    assert load(path).get_params() == model.get_params()


def test_what_cannot_be_saved(path):
    with pytest.raises(InputError, match="kernel holds a function"):
        save(hornbook.SVC(kernel=lambda u, v: u @ v.T).fit(X, CLASSES), path)
    with pytest.raises(InputError, match="Only Hornbook's own"):
        save(GaussianNB().fit(X, CLASSES), path)
    with pytest.raises(NotFittedError):
        save(hornbook.GaussianNB(), path)
    assert not path.exists()


def test_nothing_is_overwritten_without_force(path):
    path.write_text("precious")
    with pytest.raises(InputError, match="force"):
        save(fit("Ridge"), path)
    assert path.read_text() == "precious"
    save(fit("Ridge"), path, force=True)
    assert isinstance(load(path), hornbook.Ridge)


@pytest.mark.parametrize(("name", "holds"), [("KNeighborsRegressor", True), ("Ridge", False)])
def test_a_file_says_whether_it_holds_training_rows(name, holds):
    assert holds_training_rows(fit(name)) is holds
    assert json.loads(members(name)["model.json"])["holds_training_rows"] is holds


def test_columns_that_are_not_used_leave_only_their_names(path):
    table = table_from_frame(FRAME)
    encoding = Encoding.fit(table, ["size"], "scaled")
    estimator = hornbook.Ridge().fit(encoding.transform(table), X[:, 0])
    save(TableModel.of(table, encoding, estimator, "y"), path)
    assert b"green" not in path.read_bytes()


def test_decision_values_become_probabilities_even_with_a_class_absent():
    table = table_from_frame(FRAME)
    encoding = Encoding.fit(table, ["size"], "scaled")
    matrix = encoding.transform(table)
    svm = hornbook.SVC().fit(matrix, 2 * (ROW % 3 == 2))
    model = TableModel.of(table, encoding, svm, "y", ["a", "b", "c"], sharpness=2.0)
    share = 1 / (1 + np.exp(-2 * svm.decision_function(matrix)))
    assert_allclose(model.predict_proba(FRAME), np.column_stack([1 - share, 0 * share, share]))
    assert model.predict(FRAME).tolist() == np.where(share > 0.5, "c", "a").tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "upgrade Hornbook"),
        ('"name": "Ridge"', '"name": "compare"', "no estimator 'compare'"),
        ('"<f8"', '"|O"', "dtype that is not allowed"),
        ('"shape": [', '"shape": [2000000000, ', "size that its shape needs"),
        ('"n_features_in_": 2', '"n_features_in_": 3', "axis"),
        ('"alpha": 1.0', '"alpha": {"call": "print"}', "unknown kind"),
        ('"alpha": 1.0', '"alpha": ' + "[" * 5000, "recursion"),
    ],
    ids=lambda text: text[:20],
)
def test_altered_documents_are_refused(old, new, message, path):
    contents = members("Ridge")
    contents["model.json"] = contents["model.json"].decode().replace(old, new)
    with pytest.raises(InputError, match=message):
        load(write_zip(path, contents))


def test_other_files_are_refused(path):
    with pytest.raises(InputError, match="no model file"):
        load(path)
    path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="not a zip"):
        load(path)
    with pytest.raises(InputError, match="would unpack to"):
        load(write_zip(path, {"model.json": bytes(5_000_000)}, zipfile.ZIP_DEFLATED))


def test_a_file_that_was_zipped_again_loads(path):
    assert load(write_zip(path, members("Ridge"), zipfile.ZIP_DEFLATED)).n_features_in_ == 2


def places(node):
    """Every (container, key) in a JSON document."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [place for key in keys for place in [(node, key), *places(node[key])]]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_model_is_refused_or_harmless(name, path):
    rng, sound, n_refused = random.Random(0), members(name), 0
    values = [None, -1, 0, 1, 3, 2**40, 0.5, True, "", "a", [], [0], {}, {"float": "nan"}]
    for _ in range(120):
        contents = dict(sound)
        if rng.random() < 0.5:
            document = json.loads(contents["model.json"])
            container, key = rng.choice(places(document))
            container[key] = rng.choice(values)
            contents["model.json"] = json.dumps(document)
        else:
            member = rng.choice([member for member in contents if contents[member]])
            contents[member] = content = bytearray(contents[member])
            content[rng.randrange(len(content))] = rng.choice([0, 1, 2, 127, 255])
        try:
            assert len(outputs(name, load(write_zip(path, contents)))) == 6
        except ValueError:
            n_refused += 1
    assert 0 < n_refused < 120
