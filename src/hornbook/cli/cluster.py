"""`hornbook cluster`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Choice, option

from hornbook.cli import options
from hornbook.cli.folder import (
    MODEL,
    REPORT,
    RESULTS,
    check_folder,
    make_folder,
    save_run,
    say_what_is_next,
)
from hornbook.cli.progress import showing_progress
from hornbook.cli.reading import flags_for_layout, reads_table
from hornbook.errors import InputError
from hornbook.report.console import say

if TYPE_CHECKING:
    from hornbook.tables import ReadOptions

ROWS = "clusters.csv"
MOST_CLUSTERS, MOST_TRIED = 1000, 200


@options.table
@options.whole(
    "--k", least=1, most=MOST_CLUSTERS, help="How many clusters. [default: by the evidence]"
)
@option(
    "--method",
    type=Choice(["kmeans", "kmedians", "ward", "single", "complete", "average"]),
    default="kmeans",
    help="Around centres, or by one of four linkages.",
)
@options.whole("--max-k", least=2, most=MOST_TRIED, help="The largest k to try.")
@options.columns
@option("--scale/--no-scale", default=True, help="Give each column of numbers the same spread.")
@options.seed
@options.jobs
@options.outputs
@reads_table
def cluster(
    file: Path,
    k: int | None,
    as_json: bool,
    output: Path | None,
    force: bool,
    report: bool,
    reading: "ReadOptions",
    **settings: Any,
) -> None:
    """Find groups of like rows, say how many there are, and describe them."""
    check_folder(output, [ROWS, MODEL, RESULTS, REPORT], force)
    if output and (output / ROWS).exists() and file.exists() and file.samefile(output / ROWS):
        raise InputError(f"{file} would be overwritten by its own result: choose another --output.")

    from hornbook.analysis.clustering import cluster_table
    from hornbook.cli.rows import write_rows
    from hornbook.report.clustering_text import print_clustering

    with showing_progress() as progress:
        clustering = cluster_table(file, k, **settings, reading=reading, progress=progress)
        progress("Writing the rows")
        folder = make_folder(output, file)
        write_rows(file, reading, folder / ROWS, force, {"cluster": clustering.labels + 1})
        saved = save_run(folder, clustering.model, clustering.to_dict(), force)
        if report:
            from hornbook.report.clustering_page import write_report

            progress("Writing the report")
            write_report(clustering, folder / REPORT, source=file.name)

    if as_json:
        print(saved.results)
        return
    print_clustering(clustering)
    if clustering.suggested_k == 1 and not k and clustering.runner_up:
        say(f"To split the rows anyway, add --k {clustering.runner_up}.")
    say_what_is_next(saved, file, "labelled rows", flags=flags_for_layout(reading))
