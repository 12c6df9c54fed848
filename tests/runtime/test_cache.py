import shutil
from pathlib import Path

import pytest

import hornbook
from tests.support import run_python

KERNEL = """
from hornbook._runtime.jit import jit
from hornbook.helper import step

@jit
def kernel(value):
    return step(value)
"""
HELPER = """
from hornbook._runtime.jit import jit

@jit(inline=True)
def step(value):
    return value + {}
"""
CALL = """
from hornbook._runtime.compiling import on_first_compile
from hornbook.kernel import kernel

with on_first_compile(lambda: print("compiling")):
    print(kernel(10))
"""


@pytest.fixture
def package(tmp_path):
    """A package of the runtime, one kernel, and its helper in another file."""
    folder = tmp_path / "hornbook"
    runtime = Path(hornbook.__file__).with_name("_runtime")
    shutil.copytree(runtime, folder / "_runtime", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "__init__.py").touch()
    (folder / "kernel.py").write_text(KERNEL)
    (folder / "helper.py").write_text(HELPER.format(1))
    return folder


def call(package, **environment):
    done = run_python("-B", "-c", CALL, cwd=package.parent, NUMBA_CACHE_DIR="", **environment)
    assert done.stderr == ""
    return done.stdout.split()


def test_the_cache_is_used_until_a_helper_in_another_file_changes(package):
    assert call(package) == ["compiling", "11"]
    assert call(package) == ["11"]
    (package / "helper.py").write_text(HELPER.format(2))
    assert call(package) == ["compiling", "12"]


def test_ctrl_c_inside_a_callback_of_the_compiler_is_not_lost(package):
    program = """
import ctypes, signal
from hornbook._runtime.compiling import on_first_compile
from hornbook.kernel import kernel

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with on_first_compile(ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))):
        kernel(10)
except KeyboardInterrupt:
    print(kernel(10), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""
    done = run_python("-B", "-c", program, cwd=package.parent, NUMBA_CACHE_DIR="")
    assert (done.stdout, done.stderr) == ("11 True\n", "")


def test_code_saved_for_another_signature_is_not_run(package):
    def call_both():
        program = "from hornbook.kernel import kernel; print(kernel(10), kernel(0.5))"
        return run_python("-B", "-c", program, cwd=package.parent, NUMBA_CACHE_DIR="").stdout

    assert call_both() == "11 1.5\n"
    # What is left when two processes give their files the same number.
    for_integers, for_floats = sorted(package.rglob("*.nbc"))
    shutil.copy(for_floats, for_integers)
    assert call_both() == "11 1.5\n"
    assert call(package) == ["11"]


def test_kernels_run_without_a_writable_cache(package):
    # A file in the folder's place keeps out even a user whom permissions would not.
    blocker = package / "__pycache__"
    blocker.touch()
    assert call(package, HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) == ["compiling", "11"]
    assert not list(package.parent.rglob("*.nbi"))
