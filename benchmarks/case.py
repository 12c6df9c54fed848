"""What a benchmark case is made of."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks import cases

OURS = "Hornbook"
SKLEARN = "scikit-learn"


@dataclass(frozen=True)
class Contestant:
    run: Callable[[Any], Any]
    """Timed, from the user's arrays to the result."""
    prepare: Callable[[Any], Any] = lambda data: data
    """Not timed; its result is given to `run`. Prediction cases fit here."""
    loss: Callable[[Any, Any], float] | None = None
    """Replaces the case's `loss`, for a result of another form."""
    caveat: str = ""
    """Why its answer is not comparable with ours (binned, another loss), if it is not."""
    time_factor: float = 1.0
    """For a peer too slow to wait for, that is given this many times less work."""


@dataclass(frozen=True)
class Case:
    key: str
    title: str
    data: Callable[[], Any]
    contestants: dict[str, Contestant]
    loss: Callable[[Any, Any], float]
    """The quality of a result, from (data, result). Lower is better."""
    loss_name: str
    target: float = 2.0
    """The least ratio of the fastest peer's time to ours."""
    tolerance: float = 1e-9
    """How far, relatively, our loss may lie above the best comparable peer's."""
    group: str = "headline"


def named(path: str) -> Any:
    """Import `package.module.Name`, so that a process loads only the peer that it runs."""
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def fits(path: str, caveat: str = "", **parameters: Any) -> Contestant:
    """The contestant that fits the estimator at `path` to a case's (X, y)."""
    return Contestant(lambda data: named(path)(**parameters).fit(*data[:2]), caveat=caveat)


def calls(path: str, method: str, caveat: str = "", **parameters: Any) -> Contestant:
    """The contestant that, once fitted, calls `method` on the last of a case's (X, y, X_test)."""
    return Contestant(
        prepare=lambda data: (fits(path, **parameters).run(data), data[2]),
        run=lambda ready: getattr(ready[0], method)(ready[1]),
        caveat=caveat,
    )


def all_cases() -> dict[str, Case]:
    modules = (f"{cases.__name__}.{module.name}" for module in pkgutil.iter_modules(cases.__path__))
    return {case.key: case for name in modules for case in importlib.import_module(name).CASES}
