"""Imports scikit-learn, NumPy, SciPy and Numba in less than half the usual time.

They load SciPy's statistics, pandas and more for code that no command runs. While they are
imported, each of those has a stand-in, which loads the real one at first use.
"""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_SELDOM_USED = (
    *("numpy.f2py", "numpy.testing"),  # By SciPy, which copies every name in NumPy.
    *("scipy.stats", "scipy.special", "pandas"),  # By scikit-learn.
    "asyncio",  # By joblib.
    "yaml",  # By Numba.
)
_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


class _StandIn(ModuleType):
    def _places(self) -> list[tuple[dict[str, Any], str]]:
        """Return where an import would put the real module."""
        package, _, name = self.__name__.rpartition(".")
        in_package = [(vars(import_module(package)), name)] if package else []
        return [(sys.modules, self.__name__), *in_package]

    def step_in(self) -> None:
        for namespace, name in self._places():
            namespace[name] = self

    def withdraw(self) -> None:
        for namespace, name in self._places():
            if namespace.get(name) is self:
                del namespace[name]

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(import_module(self.__name__), name)


def import_libraries() -> None:
    """Import them, and leave no stand-in where another importer would find it."""
    with ExitStack() as ending:
        # Hornbook holds BLAS to one thread, and the others would spin for a while as they start.
        if _BLAS_THREADS not in os.environ:
            os.environ[_BLAS_THREADS] = "1"
            ending.callback(os.environ.pop, _BLAS_THREADS)
        # Imports make many objects and no garbage, so searching them is wasted.
        gc.disable()
        ending.callback(gc.enable)
        ending.callback(gc.freeze)
        for name in _SELDOM_USED:
            if name not in sys.modules and find_spec(name):
                stand_in = _StandIn(name)
                stand_in.step_in()
                ending.callback(stand_in.withdraw)
        import_module("numba")
        import_module("sklearn")


def importing_lightly(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command import them in that way, once its arguments have been parsed."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        if "sklearn" not in sys.modules:
            import_libraries()
        command(**arguments)

    return run
