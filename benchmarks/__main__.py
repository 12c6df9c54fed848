"""Runs the cases, each contestant in its own process, and checks the answers."""

import argparse
import fnmatch
import json
import subprocess
import sys

from benchmarks.case import all_cases
from benchmarks.contest import fair_environment
from benchmarks.table import answer_holds, ratio_to_fastest, write_tables


def measure(case, name):
    command = [sys.executable, "-m", "benchmarks.contest", case.key, name]
    done = subprocess.run(command, env=fair_environment(), capture_output=True, text=True)
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or [f"exit code {done.returncode}"])[-1]
        print(f"  {name:24} failed: {reason}", flush=True)
        return None
    result = json.loads(done.stdout.splitlines()[-1])
    print(
        f"  {name:24}{result['seconds']:11.5f} s{result['extra_mb']:9.1f} MB"
        f"   {case.loss_name} {result['loss']:.9g}",
        flush=True,
    )
    return result


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="keys or groups, with wildcards")
    parser.add_argument("--only", action="append", metavar="NAME", help="run this contestant only")
    parser.add_argument("--no-write", action="store_true", help="leave the docs as they are")
    options = parser.parse_args()

    results, wrong = {}, []
    for key, case in all_cases().items():
        if not any(fnmatch.filter([key, case.group], pattern) for pattern in options.patterns):
            continue
        print(f"{key}: {case.title}", flush=True)
        names = [name for name in case.contestants if not options.only or name in options.only]
        results[key] = {name: result for name in names if (result := measure(case, name))}
        if not options.only:
            if answer_holds(case, results[key]):
                ratio = ratio_to_fastest(results[key])
                print(f"  {ratio:.2f}x the fastest peer; the target is {case.target:g}x")
            else:
                print("  FAILED: our answer is missing, unchecked or worse than a peer's")
                wrong.append(key)
    if not (options.only or options.no_write):
        write_tables({key: result for key, result in results.items() if key not in wrong})
    return f"Failed: {', '.join(wrong)}" if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
