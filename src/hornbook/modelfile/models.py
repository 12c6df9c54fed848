"""Saving and loading: which parts of a model go into the document, and their checks."""

import os
import zipfile
import zlib
from typing import Any, NamedTuple

import numpy as np

import hornbook
from hornbook._estimator.base import Estimator
from hornbook._estimator.state import require
from hornbook._text import shortened
from hornbook.errors import InputError
from hornbook.modelfile.archive import Reader, Writer
from hornbook.modelfile.table_model import TableModel
from hornbook.modelfile.values import from_json, to_json, with_records
from hornbook.tables.writing import whole_file

FORMAT = "hornbook-model"
VERSION = 1

# What a damaged zip raises, and what a document of the wrong shape does.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
)


class SequenceModel(NamedTuple):
    """A suffix tree, with the plain values that say how its sequences were read."""

    estimator: Any
    reading: dict[str, Any]


def holds_training_rows(model: Any) -> bool:
    """Return whether the model's file would hold rows of the data that it was fitted to."""
    return bool(_estimator_in(model)._holds_training_rows)


def save(model: Any, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write a fitted model to a file that holds no code.

    Parameters
    ----------
    model : estimator, TableModel or SequenceModel
        Any fitted Hornbook estimator, or the model from a comparison or a command.
    path : str or path
        The file appears whole or not at all.
    force : bool
        Whether to replace a file that exists.

    Examples
    --------
    >>> import tempfile
    >>> model = hornbook.GaussianNB().fit([[0.0], [1.0], [9.0], [10.0]], ["a", "a", "b", "b"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.hornbook")
    ...     load(f"{folder}/model.hornbook").predict([[8.0]]).tolist()
    ['b']
    """
    arrays = Writer()
    document = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": _describe(_estimator_in(model), arrays),
        "holds_training_rows": holds_training_rows(model),
    }
    if isinstance(model, TableModel):
        document["table"] = _each_to_json(model._stored(), arrays)
    if isinstance(model, SequenceModel):
        document["sequence"] = _each_to_json(model.reading, arrays)
    with whole_file(path, force=force) as file:
        arrays.write(file, document)


def load(path: str | os.PathLike[str]) -> Any:
    """Read the model that `save` wrote. Nothing in the file is run, and all of it is checked.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator, TableModel or SequenceModel

    Raises
    ------
    InputError
        If the file is not a sound model file, or comes from a later version of the format.
    """
    name = repr(os.fspath(path))
    if not os.path.isfile(path):
        raise InputError(f"There is no model file {name}.")
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _rebuild(Reader(archive, os.path.getsize(path)))
        except _DAMAGE as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            cause = shortened(" ".join(cause.split()), 200).rstrip(".")
            raise InputError(f"{name} cannot be loaded as a Hornbook model: {cause}.") from error


def _estimator_in(model: Any) -> Any:
    return model.estimator if isinstance(model, TableModel | SequenceModel) else model


def _estimator_class(name: Any) -> type[Estimator] | None:
    found = getattr(hornbook, name) if name in dir(hornbook) else None
    return found if isinstance(found, type) and issubclass(found, Estimator) else None


def _describe(estimator: Any, arrays: Writer) -> dict[str, Any]:
    name = type(estimator).__name__
    if _estimator_class(name) is not type(estimator):
        raise InputError(f"Only Hornbook's own models can be saved, and this is a {name}.")
    estimator._require_fitted()
    # Threads belong to the machine. A random generator has done its work by now.
    parameters = {
        key: None if isinstance(value, np.random.RandomState | np.random.Generator) else value
        for key, value in estimator.get_params(deep=False).items()
        if key != "n_jobs"
    }
    declared = estimator._declared_state()
    state = {key: getattr(estimator, key) for key in declared if hasattr(estimator, key)}
    return {
        "name": name,
        "parameters": _each_to_json(parameters, arrays),
        "state": _each_to_json(state, arrays),
    }


def _each_to_json(values: dict[str, Any], arrays: Writer) -> dict[str, Any]:
    stored = {}
    for key, value in values.items():
        try:
            stored[key] = to_json(value, arrays)
        except TypeError as error:
            raise InputError(
                f"This model cannot be saved: {key} holds {error}, and a model file holds only "
                "numbers, text, arrays and the objects of hornbook.kernels."
            ) from None
    return stored


def _rebuild(arrays: Reader) -> Any:
    def part(stored: dict[str, Any]) -> dict[str, Any]:
        return {key: from_json(value, arrays) for key, value in stored.items()}

    document = arrays.document()
    require(document["format"] == FORMAT, "it is in another format")
    version = document["version"]
    require(version == VERSION, f"it is in version {version} of the format: upgrade Hornbook")
    described = document["estimator"]
    kind = _estimator_class(described["name"])
    if kind is None:
        raise ValueError(f"there is no estimator {described['name']!r}")
    estimator = kind(**part(described["parameters"]) | {"n_jobs": None})
    state, declared = part(described["state"]), kind._declared_state()
    estimator._load_state({key: with_records(state[key], declared.get(key)) for key in state})
    if "table" in document:
        return TableModel._from_stored(part(document["table"]), estimator)
    if "sequence" in document:
        return SequenceModel(estimator, part(document["sequence"]))
    return estimator
