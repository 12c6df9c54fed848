"""Lets `python -m hornbook` stand for `hornbook`."""

from hornbook.cli import main

if __name__ == "__main__":
    main()
