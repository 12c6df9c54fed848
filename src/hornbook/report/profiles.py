"""The learners' profiles, as one table for classifiers and one for regressors."""

import shutil

from rich import box
from rich.table import Table

import hornbook
from hornbook._estimator.profile import Profile
from hornbook.analysis.comparison.learners import LEARNERS
from hornbook.report.console import WIDTH, console, plain

_ROOMY = 140


def headings(task: str) -> Profile:
    """Return the question that each field of a profile answers."""
    shape = "boundary" if task == "classification" else "function"
    return Profile("kind", "loss", shape, "fitted by", "predicts by", "limited by")


def print_profiles() -> None:
    """Print both tables: a column a question on a wide terminal, and a line a question if not."""
    width = max(WIDTH, shutil.get_terminal_size().columns)
    for task, title in (("classification", "Classifiers"), ("regression", "Regressors")):
        names: dict[str, list[str]] = {}
        for learner in LEARNERS[task]:  # type: ignore[index]
            names.setdefault(learner.estimator, []).append(learner.name)
        table = Table(title=title, title_justify="left", title_style="bold", box=box.HORIZONTALS)
        for heading in [
            "learner",
            *(headings(task) if width >= _ROOMY else ["question", "answer"]),
        ]:
            table.add_column(heading, overflow="fold")
        for estimator, aliases in names.items():
            profile = getattr(hornbook, estimator).profile
            if width >= _ROOMY:
                table.add_row("\n".join([estimator, *aliases]), *map(plain, profile))
            else:
                first = [estimator, *(f"({alias})" for alias in aliases), *[""] * len(profile)]
                for cells in zip(first, headings(task), profile, strict=False):
                    table.add_row(*map(plain, cells))
            table.add_section()
        console(width=width).print(table)
