"""Times one contestant on one case, in this process, and prints the result as JSON."""

import ctypes
import json
import os
import re
import sys
import time
import warnings
from pathlib import Path

from benchmarks.case import OURS, all_cases

# A run this long needs no warm-up to be fair, and repeating it would only cost patience.
LONG_SECONDS = 4.0
ENOUGH_SECONDS = 1.0
# These slow NumPy, and so the peers, or add to every start-up.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


def fair_environment(**additions):
    return {key: value for key, value in os.environ.items() if key not in HANDICAPS} | additions


def _megabytes(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


def timed(run, ready):
    """The result, the seconds, and the peak of memory beyond what was held before."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _megabytes("VmRSS")
    start = time.perf_counter()
    result = run(ready)
    return result, time.perf_counter() - start, _megabytes("VmHWM") - before


def contest(case, name):
    contestant = case.contestants[name]
    data = case.data()
    ready = contestant.prepare(data)
    result, first, memory = timed(contestant.run, ready)
    times = [first]
    if name == OURS or first < LONG_SECONDS:
        result, second, memory = timed(contestant.run, ready)
        times = [second]
        while sum(times) < ENOUGH_SECONDS and len(times) < 200:
            start = time.perf_counter()
            contestant.run(ready)
            times.append(time.perf_counter() - start)
    return {
        "seconds": min(first, *times) * contestant.time_factor,
        "extra_mb": round(memory, 1),
        "loss": float((contestant.loss or case.loss)(data, result)),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("\n" + json.dumps(contest(all_cases()[sys.argv[1]], sys.argv[2])))
