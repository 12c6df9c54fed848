"""Judges results, and writes them into the docs."""

import json
import re
from pathlib import Path
from statistics import geometric_mean

from benchmarks.case import OURS, SKLEARN, all_cases

RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def _peers(result):
    return {name: entry for name, entry in result.items() if name != OURS}


def ratio_to_fastest(result):
    return min(entry["seconds"] for entry in _peers(result).values()) / result[OURS]["seconds"]


def answer_holds(case, result):
    peers = _peers(result)
    if OURS not in result or not peers:
        return False
    losses = [entry["loss"] for name, entry in peers.items() if not case.contestants[name].caveat]
    return all(result[OURS]["loss"] <= loss + case.tolerance * abs(loss) for loss in losses)


def _row(case, result):
    peers = _peers(result)
    fastest = min(peers, key=lambda name: peers[name]["seconds"])
    caveat = case.contestants[fastest].caveat
    ratio = ratio_to_fastest(result)
    return [
        case.title,
        f"{result[OURS]['seconds']:.3g}",
        f"{result[SKLEARN]['seconds']:.3g}" if SKLEARN in result else "",
        f"{fastest} {peers[fastest]['seconds']:.3g}" + (f" ({caveat})" if caveat else ""),
        f"{ratio:.1f}x" if ratio >= case.target else f"**{ratio:.2f}x, a miss**",
        f"{case.target:g}x",
        f"{result[OURS]['extra_mb']:.0f}",
        f"{case.loss_name} {result[OURS]['loss']:.6g}; {peers[fastest]['loss']:.6g}",
    ]


def _table(cases, results):
    header = ["case", "Hornbook, s:", "scikit-learn, s:", "fastest peer, s", "ratio:", "target:"]
    header += ["extra MB:", "answer: ours; that peer's"]
    ran = [results[case.key] for case in cases]
    means = f"{geometric_mean(map(ratio_to_fastest, ran)):.1f}x the fastest peer"
    against_sklearn = [r[SKLEARN]["seconds"] / r[OURS]["seconds"] for r in ran if SKLEARN in r]
    if against_sklearn:
        means += f", {geometric_mean(against_sklearn):.1f}x scikit-learn"
    return f"{markdown(header, map(_row, cases, ran))}\n\nGeometric mean: {means}."


def write_tables(new_results):
    """Replace the rows just measured."""
    cases = all_cases()
    results = (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | new_results
    results = {key: results[key] for key in cases if key in results}
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    for group in {cases[key].group for key in results}:
        publish(
            group, _table([cases[key] for key in results if cases[key].group == group], results)
        )


def markdown(header, rows):
    """A table. A title that ends with a colon heads a column of numbers."""
    rules = ["--:" if title.endswith(":") else "---" for title in header]
    lines = [[title.rstrip(":") for title in header], rules, *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def publish(marker, text):
    """Replace what stands in the page between a marker and the next end marker."""
    page = PAGE.read_text(encoding="utf-8")
    marked = re.search(rf"<!-- {marker} -->(.*?)<!-- end -->", page, re.DOTALL)
    PAGE.write_text(f"{page[: marked.start(1)]}\n{text}\n{page[marked.end(1) :]}", encoding="utf-8")
