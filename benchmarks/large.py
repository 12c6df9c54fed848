"""The whole process's peak memory on the largest fits, each in a process of its own."""

import resource
import subprocess
import sys

import hornbook
from benchmarks.data import blobs, two_classes

FITS = {
    "RBF SVM, 100,000 x 25": lambda n: hornbook.SVC().fit(*two_classes(n // 10, 25)),
    "Ward linkage, 1,000,000 x 3": lambda n: hornbook.linkage(blobs(n, 3, 20), "ward"),
    "single linkage, 1,000,000 x 3": lambda n: hornbook.linkage(blobs(n, 3, 20), "single"),
}


def peak_megabytes(title, n_rows):
    command = [sys.executable, "-m", "benchmarks.large", title, str(n_rows)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        FITS[sys.argv[1]](int(sys.argv[2]))
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    else:
        print("| fit | peak MB |\n|---|--:|")
        for title in FITS:
            peak_megabytes(title, 100_000)  # So that the compiler's memory is not counted.
            print(f"| {title} | {peak_megabytes(title, 1_000_000):.0f} |", flush=True)
