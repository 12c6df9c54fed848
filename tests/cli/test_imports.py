import pytest

from tests.support import PENGUINS, run_python

COMMAND = """
import atexit, sys
from hornbook.cli import main
unused = {"pandas", "scipy.stats", "numpy.f2py", "numpy.testing", "asyncio", "yaml"}
atexit.register(lambda: print(sorted(unused & set(sys.modules))))
main()
"""
LATER_USES = """
import sys
from hornbook.cli.imports import import_libraries
import_libraries()
assert not {"pandas", "scipy.stats", "scipy.special"} & set(sys.modules)

from sklearn.linear_model import LogisticRegression
from sklearn.impute import SimpleImputer
import numpy, pandas
numpy.testing.assert_equal(numpy.ones(2), 1)
assert numpy.testing is sys.modules["numpy.testing"]
frame = pandas.DataFrame({"x": [0.0, 0.0, None, 5.0]})
X = SimpleImputer(strategy="most_frequent").fit_transform(frame)
print(X.ravel().tolist(), LogisticRegression().fit(X, [0, 0, 0, 1]).predict_proba(X).argmax(axis=1))
"""


def test_a_whole_run_loads_nothing_that_was_put_off(tmp_path):
    options = ["--target", "species", "--learners", "naive_bayes", "--output", tmp_path]
    done = run_python("-c", COMMAND, "compare", PENGUINS, *options)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "[]")


def test_what_was_put_off_still_loads_when_it_is_needed():
    done = run_python("-c", LATER_USES)
    assert done.stdout.strip() == "[0.0, 0.0, 0.0, 5.0] [0 0 0 1]", done.stderr


ENDING = """
import atexit, sys, threading
import hornbook.cli

def main():
    atexit.register(print, "handler", end="")
    threading.Timer(0.05, print, ["thread"]).start()
    exec(sys.argv[1])

hornbook.cli.main = main
hornbook.cli.run_and_exit()
"""


@pytest.mark.parametrize(("end", "code"), [("sys.exit(0)", 0), ("sys.exit(130)", 130), ("1/0", 1)])
def test_the_quick_exit_loses_no_output_handler_or_status(end, code):
    done = run_python("-c", ENDING, end, PYTHONUNBUFFERED="")
    assert (done.returncode, done.stdout) == (code, "thread\nhandler")
