"""`hornbook compare`."""

import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Choice, FloatRange, option

from hornbook.cli import options
from hornbook.cli.folder import (
    MODEL,
    REPORT,
    RESULTS,
    Saved,
    check_folder,
    make_folder,
    save_run,
    say_what_is_next,
    say_what_was_saved,
)
from hornbook.cli.head_start import compiling_ahead
from hornbook.cli.progress import showing_progress
from hornbook.cli.reading import flags_for_layout, reads_table
from hornbook.errors import InputError
from hornbook.report.console import say_command, tell

if TYPE_CHECKING:
    from hornbook.analysis.comparison import Comparison
    from hornbook.tables import ReadOptions


@options.table
@option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@option(
    "--task",
    type=Choice(["classification", "regression"]),
    help="By default, inferred from the target.",
)
@option(
    "--metric",
    metavar="NAME",
    help="accuracy, balanced_accuracy, f1, auc, log_loss; r2, rmse, mae.",
)
@option("--learners", multiple=True, metavar="NAMES", help="Try only these, joined by commas.")
@options.columns
@option("--group", metavar="COLUMN", help="Keep the rows of each group in one fold.")
@option("--time", metavar="COLUMN", help="Learn from earlier rows, test on later ones.")
@options.flag("--drop-duplicates", help="Leave out rows that repeat an earlier row.")
@options.whole("--drop-rare", least=0, default=0, help="Leave out classes of fewer than N rows.")
@options.flag("--wide", help="Tune over wider grids.")
@options.seed
@option(
    "--time-limit",
    type=FloatRange(0),
    metavar="SECONDS",
    help="Stop then, and keep what has finished.",
)
@options.jobs
@option("--scheduler", metavar="ADDRESS", help="Spread the fits over a Dask cluster.")
@options.outputs
@options.flag("--show-rows", help="List the worst-predicted rows in the report.")
@reads_table
def compare(
    file: Path,
    as_json: bool,
    output: Path | None,
    force: bool,
    report: bool,
    show_rows: bool,
    reading: "ReadOptions",
    **settings: Any,
) -> None:
    """Tune and cross-validate the learners, say which to use, and save it."""
    if math.isnan(settings["time_limit"] or 0):
        raise InputError("--time-limit takes a number of seconds, not nan.")
    # An old report must not be left beside a new model, even when no new one is written.
    check_folder(output, [MODEL, RESULTS, REPORT], force)

    import hornbook
    from hornbook.report.comparison_text import print_comparison

    n_jobs = 1 if settings["learners"] or settings["scheduler"] else settings["n_jobs"]
    with showing_progress() as progress, compiling_ahead(n_jobs):
        comparison = hornbook.compare(file, **settings, reading=reading, progress=progress)
        saved = None
        try:
            progress(f"Fitting {comparison[comparison.chosen].title} to all the rows")
            model = comparison.model
            saved = save_run(make_folder(output, file), model, comparison.to_dict(), force)
            if report:
                progress("Writing the report")
                from hornbook.report.comparison_page import write_report

                path = saved.folder / REPORT
                write_report(comparison, path, source=file, reading=reading, rows=show_rows)
        except KeyboardInterrupt:
            comparison.interrupted = True
            tell(f"Stopped by Ctrl-C before the {'report' if saved else 'model'} was written.")

    if as_json:
        print(saved.results if saved else json.dumps(comparison.to_dict(), indent=2))
    else:
        print_comparison(comparison, lines_after=4)
        if saved and comparison.verdict == "suspicious":
            _say_how_to_fix(comparison, saved, overwriting=bool(output) and not force)
        elif saved:
            say_what_is_next(saved, file, flags=flags_for_layout(reading))
    if comparison.interrupted:
        raise KeyboardInterrupt


def _say_how_to_fix(comparison: "Comparison", saved: Saved, overwriting: bool) -> None:
    fixes = [word for finding in comparison.warnings if finding.spoils for word in finding.fix]
    say_what_was_saved(saved, "To compare again with that put right:")
    say_command("hornbook", *sys.argv[1:], *fixes, *["--force"] * overwriting)
