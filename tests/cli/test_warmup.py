import json
import os
import subprocess
from unittest import mock

import numba
import pytest

from hornbook.cli.head_start import _PROGRAM, compiling_ahead
from tests.support import PENGUINS, run_python

# Other tests fill the same cache, so it is not enough that nothing compiles. Each process also
# lists what it used of every kernel, whether compiled or loaded.
WATCHED = """
import contextlib, json, sys
from numba.core.dispatcher import Dispatcher
from hornbook._runtime.compiling import on_first_compile
from hornbook.cli import app

def run(*arguments):
    app(arguments, standalone_mode=False)

compiled = []
with on_first_compile(lambda: compiled.append(True)), contextlib.redirect_stdout(sys.stderr):
    exec(sys.argv[1])

import importlib, pkgutil, hornbook
for module in pkgutil.walk_packages(hornbook.__path__, "hornbook."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
kernels = {
    f"{kernel.__module__}.{kernel.__name__}": list(map(str, kernel.signatures))
    for name, module in list(sys.modules.items()) if name.startswith("hornbook")
    for kernel in vars(module).values() if isinstance(kernel, Dispatcher)
}
print(json.dumps([bool(compiled), kernels]))
"""
ORDINARY_USE = f"""
import numpy as np, pandas as pd, hornbook
from sklearn.base import BaseEstimator, is_regressor

penguins = {str(PENGUINS)!r}
for target in ("species", "sex", "body_mass_g"):
    run("compare", penguins, "--target", target, "--output", target)
    run("predict", target + "/model.hornbook", penguins, "--output", target + ".csv")
for method in ("kmeans", "kmedians", "ward", "single", "complete", "average"):
    run("cluster", penguins, "--method", method, "--output", method, "--no-report")
    run("predict", method + "/model.hornbook", penguins, "--output", method + ".csv")
run("sequence", penguins, "--no-fasta", "--output", "lines")
run("predict", "lines/model.hornbook", penguins, "--output", "lines.csv")

random = np.random.default_rng(1)
for name in hornbook.__all__:
    learner = getattr(hornbook, name)
    if isinstance(learner, type) and issubclass(learner, BaseEstimator):
        for shape in [(60, 3), (3000, 9), (80, 200)]:
            cells = random.integers(50, size=shape)
            for X in (cells, cells.astype("f4"), pd.DataFrame(cells / 7)):
                y = cells[:, 0] * 0.5 if is_regressor(learner()) else cells[:, 0] > 20
                model = learner().fit(X, y)
                for method in ("predict", "predict_proba", "kneighbors"):
                    for rows in (X, X[:1]) if hasattr(model, method) else ():
                        getattr(model, method)(rows)
"""


def watched(code, folder):
    done = run_python("-c", WATCHED, code, cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def warmed(tmp_path_factory):
    return watched('run("warmup")', tmp_path_factory.mktemp("warmup"))[1]


def test_warmup_reaches_every_kernel(warmed):
    assert len(warmed) > 50
    assert [kernel for kernel, signatures in warmed.items() if not signatures] == []


def test_after_warmup_another_process_compiles_nothing(warmed, tmp_path):
    has_compiled, used = watched(ORDINARY_USE, tmp_path)
    missed = [(name, each) for name in used for each in used[name] if each not in warmed[name]]
    assert missed == []
    assert not has_compiled


def test_warmup_refuses_when_nothing_could_be_kept():
    settings = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    done = run_python("-m", "hornbook", "warmup", NUMBA_CACHE_DIR=os.devnull, **settings)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: There is nowhere to keep the code")


@pytest.mark.parametrize(("n_jobs", "compiles", "n_started"), [(2, 1, 1), (2, 0, 0), (1, 1, 0)])
def test_a_second_process_compiles_ahead_only_while_needed(n_jobs, compiles, n_started):
    processes = []

    def start(*arguments, popen=subprocess.Popen, **keywords):
        processes.append(popen(*arguments, **keywords))
        return processes[-1]

    with mock.patch("subprocess.Popen", start), compiling_ahead(n_jobs):
        for _ in range(2 * compiles):
            numba.njit(lambda: 1)()
    assert [process.returncode is not None for process in processes] == [True] * n_started


def test_the_second_process_has_a_program_that_runs():
    done = run_python("-c", _PROGRAM)
    assert (done.returncode, done.stderr) == (0, "")
