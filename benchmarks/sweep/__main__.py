"""Times every estimator beside its peer on many inputs, checks the answers and ranks the ratios."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.case import OURS, SKLEARN
from benchmarks.contest import fair_environment
from benchmarks.sweep.learners import LEARNERS
from benchmarks.sweep.timing import OPERATIONS
from benchmarks.table import markdown, publish

# What a machine without AVX-512 would choose by itself.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
# Other programs' bursts can slow a short timing by this much.
CLOSE_RATIO, N_REMATCHES = 1.3, 2


class Outcome(NamedTuple):
    ratio: float
    learner: str
    operation: str
    input: str
    shape: str
    ours: float
    peers: float


def run(contestant, patterns, environment):
    command = [sys.executable, "-m", "benchmarks.sweep.timing", contestant, *patterns]
    lines = subprocess.check_output(command, env=fair_environment(**environment), text=True)
    return dict(map(json.loads, lines.splitlines()))


def peers_results(keys, file, environment):
    """Those that the file lacks are measured, and added to it."""
    results = json.loads(file.read_text()) if file and file.exists() else {}
    if missing := [key for key in keys if key not in results]:
        results |= run(SKLEARN, missing, environment)
    if file:
        file.write_text(json.dumps(results))
    return results


def answer_holds(key, ours, peers):
    excess = np.subtract(ours["loss"], peers["loss"])
    noise = 3 * excess.std() / np.sqrt(len(excess))
    return excess.mean() <= LEARNERS[key.split("/")[0]].tolerance * np.mean(peers["loss"]) + noise


def ranked(ours, peers):
    outcomes = []
    for key, result in ours.items():
        learner, name = key.split("/")
        shape = "{:,} x {}".format(*result["shape"])
        for operation, seconds in result["seconds"].items():
            other = peers[key]["seconds"][operation]
            outcomes.append(
                Outcome(other / seconds, learner, operation, name, shape, seconds, other)
            )
    return sorted(outcomes)


def rematch(ours, peers, environment):
    """Time both sides of each close case again, and keep each side's best."""
    outcomes = ranked(ours, peers)
    close = {f"{each.learner}/{each.input}" for each in outcomes if each.ratio < CLOSE_RATIO}
    for contestant, results in ((OURS, ours), (SKLEARN, peers)) if close else ():
        for key, again in run(contestant, close, environment).items():
            for operation, seconds in again["seconds"].items():
                best = results[key]["seconds"]
                best[operation] = min(best[operation], seconds)


def summary(outcomes):
    def cell(learner, operation):
        own = [each for each in outcomes if (each.learner, each.operation) == (learner, operation)]
        if not own:
            return ""
        return f"{own[0].ratio:.1f} ({own[0].input}); {median(each.ratio for each in own):.1f}"

    learners = [name for name in LEARNERS if any(each.learner == name for each in outcomes)]
    rows = [[name, *(cell(name, operation) for operation in OPERATIONS)] for name in learners]
    return markdown(["learner", *OPERATIONS], rows)


def ranking(outcomes):
    header = ["learner", "operation", "input", "fitted to:", "Hornbook, ms:", "peer, ms:", "ratio:"]
    rows = [
        [*each[1:5], f"{1e3 * each.ours:.3g}", f"{1e3 * each.peers:.3g}", f"{each.ratio:.2f}"]
        for each in outcomes
    ]
    return markdown(header, rows)


def verdict(outcomes, worse, n_listed):
    """The totals, every worse answer, and every loss or else the narrowest wins."""
    n_losses = sum(each.ratio < 1 for each in outcomes)
    totals = (
        f"Of {len(outcomes):,} timings, {n_losses} are slower than the peer's; the median ratio is "
        f"{median(each.ratio for each in outcomes):.1f}. "
        f"Worse answers: {', '.join(worse) or 'none'}. The lowest ratios:"
    )
    return f"{totals}\n\n{ranking(outcomes[: max(n_losses, n_listed)])}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="LEARNER or LEARNER/INPUT, with wildcards")
    parser.add_argument("--one-core", action="store_true", help="hold both sides to one core")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--draw", type=int, default=0, metavar="N", help="use other inputs")
    parser.add_argument("--peers", type=Path, metavar="FILE", help="keep the peers' times here")
    parser.add_argument("--lowest", type=int, default=5, metavar="N", help="ratios to list")
    parser.add_argument("--no-write", action="store_true", help="leave the docs as they are")
    options = parser.parse_args()
    if options.one_core:
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

    environment = {"SWEEP_DRAW": str(options.draw), **(AVX2 if options.avx2 else {})}
    ours = run(OURS, options.patterns or ["*"], environment)
    if not ours:
        parser.error(f"no case matches; the learners are {', '.join(LEARNERS)}")
    peers = peers_results(ours, options.peers, environment)
    for _ in range(0 if options.peers else N_REMATCHES):
        rematch(ours, peers, environment)
    worse = [
        f"{key} ({np.mean(ours[key]['loss']):.6g} against {np.mean(peers[key]['loss']):.6g})"
        for key in ours
        if not answer_holds(key, ours[key], peers[key])
    ]
    outcomes = ranked(ours, peers)
    table, ending = summary(outcomes), verdict(outcomes, worse, options.lowest)
    print(f"{table}\n\n{ending}")
    chosen = {"one core": options.one_core, "AVX2 only": options.avx2, "a new draw": options.draw}
    variants = [name for name, is_chosen in chosen.items() if is_chosen]
    if not (options.patterns or options.no_write or len(variants) > 1):
        publish(", ".join(["sweep", *variants]), ending if variants else f"{table}\n\n{ending}")
    return "Some answers are worse than the peer's." if worse else 0


if __name__ == "__main__":
    sys.exit(main())
