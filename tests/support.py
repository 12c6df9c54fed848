"""Data and checks that the tests of several families use."""

import io
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_array_equal
from sklearn.base import clone

from hornbook.cli import main

PENGUINS = Path(__file__).parent.parent / "examples" / "penguins.csv.gz"


def two_blobs(seed, n_rows, n_columns, gap):
    y = np.arange(n_rows) % 2
    return default_rng(seed).normal(size=(n_rows, n_columns)) + gap * y[:, None], y


def reloaded(model):
    """A copy rebuilt from the declared state alone, as a model file rebuilds it."""
    state = {name: getattr(model, name) for name in model._declared_state() if hasattr(model, name)}
    copy = clone(model)
    copy._load_state(pickle.loads(pickle.dumps(state)))
    return copy


def assert_same_for_any_thread_count(model, X, y, X_test=None):
    X_test = X if X_test is None else X_test
    one, *others = (clone(model).set_params(n_jobs=n).fit(X, y)._outputs(X_test) for n in (1, 2, 5))
    for other in others:
        assert_array_equal(other, one)


def assert_path_equals_separate_fits(model, X, y, X_test, settings, atol=0.0):
    path = list(model._tuning_path(X, y, X_test, settings))
    for setting, outputs in zip(settings, path, strict=True):
        alone = clone(model).set_params(**setting).fit(X, y)._outputs(X_test)
        np.testing.assert_allclose(outputs, alone, rtol=1e-12, atol=atol)


def run_python(*arguments, cwd=None, **environment):
    """Run this interpreter in a process of its own."""
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        encoding="utf-8",
    )


def run_command(*arguments):
    """Run `hornbook` in this process, and return its exit code, output and errors."""
    out, errors = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.multiple(
            sys, argv=["hornbook", *map(str, arguments)], stdout=out, stderr=errors
        ),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    texts = (stream.buffer.getvalue().decode() for stream in (out, errors))
    return subprocess.CompletedProcess(arguments, ending.value.code, *texts)


def open_in_browser(page, scratch):
    """The page's DOM once headless Chromium has loaded it."""
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", *quiet]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [browser, *flags, f"--user-data-dir={scratch}", "--dump-dom", page.resolve().as_uri()]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
