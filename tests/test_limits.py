"""Input past a stated limit is refused in one line, by a process with little memory and time."""

import gzip
import os
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from tests.support import PENGUINS, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The caps are Linux's.")

# The cap on CPU time only ends a run that has set out on the whole job.
CAPPED = """
import resource
from hornbook.cli import main

resource.setrlimit(resource.RLIMIT_DATA, (1_000_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)
main()
"""


def refusal(command, file, *options):
    # Each thread of BLAS would take its share of the cap.
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = run_python("-c", CAPPED, command, file, *options, cwd=file.parent, **threads)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Traceback" not in done.stderr
    assert list(file.parent.iterdir()) == [file]
    return done.stderr.splitlines()[-1]


def gzipped(path, head, unit, n_bytes):
    """Gzip files may be joined, so a megabyte is packed once and repeated."""
    megabyte = gzip.compress(unit * -(-1_000_000 // len(unit)))
    path.write_bytes(gzip.compress(head) + megabyte * (n_bytes // 1_000_000))


def hollow(path, head, n_bytes):
    path.write_bytes(head)
    os.truncate(path, n_bytes)


def parquet(path, n_rows, n_columns):
    column = pyarrow.array(np.ones(1_000_000, bool))
    batch = pyarrow.table({f"x{number}": column for number in range(n_columns)})
    with pyarrow.parquet.ParquetWriter(path, batch.schema, write_statistics=False) as writer:
        for _ in range(n_rows // len(batch)):
            writer.write_table(batch)


def far_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "y"
    book.save(path)


TABLES = {
    "columns": (lambda path: path.write_bytes((b"1," * 100_000 + b"1\n") * 3), "100,000 columns"),
    "line": (lambda path: gzipped(path, b"x,y\n", b"1", 3 * 10**9), "10,000,000 characters in"),
    "rows": (lambda path: parquet(path, 51_000_000, 2), "50,000,000 rows"),
    "cells": (lambda path: parquet(path, 26_000_000, 20), "500,000,000 cells"),
    "text": (lambda path: hollow(path, b"x,y\n" + b"1.25,2.5\n" * 4_000_000, 5 * 10**9), "bytes"),
    "packed rows": (lambda path: gzipped(path, b"x,y\n", b"1,2\n", 10**9), "50,000,000 rows"),
    "workbook": (lambda path: hollow(path, b"PK\x03\x04", 3 * 10**9), "2,000,000,000 bytes"),
    "sheet": (far_cell, "50,000,000 cells in a sheet"),
}


@pytest.mark.parametrize(("write", "limit"), TABLES.values(), ids=TABLES)
def test_a_table_past_a_limit(tmp_path, write, limit):
    write(tmp_path / "table")
    message = refusal("compare", tmp_path / "table", "--target", "y")
    assert limit in message
    assert message.endswith("which is the limit.")


@pytest.mark.parametrize(
    ("n_bytes", "options", "limit"),
    [
        (3 * 10**9, [], "200,000,000"),
        (150_000_000, [], "40,000,000"),
        (150_000_000, ["--tokens"], "40,000,000"),
        (5_000_000, ["--depth", 60], "240,000,000"),
    ],
)
def test_sequences_past_a_limit(tmp_path, n_bytes, options, limit):
    gzipped(tmp_path / "words", b"", b"to be or\n", n_bytes)
    assert limit in refusal("sequence", tmp_path / "words", *options)


def test_a_model_file_that_unpacks_to_far_more(tmp_path):
    with zipfile.ZipFile(tmp_path / "model", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", b" " * 30_000_000)
    assert "times its size" in refusal("predict", tmp_path / "model", PENGUINS)
