"""Lets `python -m hornbook` stand for `hornbook`."""

from hornbook.cli import run_and_exit

if __name__ == "__main__":
    run_and_exit()
