import base64
import html
import json
import re
import shlex
import sys
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

import hornbook
from hornbook.report.comparison_text import print_comparison
from tests.support import PENGUINS, open_in_browser, run_command, run_python

QUICK = "compare", PENGUINS, "--target", "species", "--learners", "logistic", "--no-report"
AWKWARD = ["<script>document.title='run'</script>", "=1+1", "[red]", "$x$", "a\"b'c", "{{7*7}}"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fits_one_screen(text):
    lines = text.splitlines()
    return len(lines) <= 24 and all(len(line) <= 80 for line in lines[:-1])


def text_in_figures(page):
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    pictures = (ElementTree.fromstring(base64.b64decode(image)) for image in images)
    return {text.strip() for picture in pictures for text in picture.itertext()}


def test_the_demo_fits_one_screen_and_ends_with_a_command_that_works():
    done = run_command("compare", PENGUINS, "--target", "species")
    assert done.returncode == 0
    assert fits_one_screen(done.stdout)
    assert "Tuning logistic regression" in done.stderr
    saved = {path.name for path in Path("hornbook-penguins-1").iterdir()}
    assert saved == {"model.hornbook", "report.html", "results.json"}
    program, *arguments = shlex.split(done.stdout.splitlines()[-1])
    assert (program, run_command(*arguments).returncode) == ("hornbook", 0)


def test_json_is_all_that_standard_output_holds():
    results = json.loads(run_command(*QUICK, "--json").stdout)
    assert results == json.loads((Path(results["output"]) / "results.json").read_text())
    assert {"task", "metric", "rows", "chosen", "verdict", "warnings"} < set(results)
    assert {"name", "score", "params", "seconds"} < set(results["learners"][0])


def test_nothing_is_overwritten_without_force():
    for _ in range(2):
        run_command(*QUICK)
    assert len(list(Path().iterdir())) == 2
    model = Path("hornbook-penguins-1/model.hornbook")
    model.write_text("precious")
    refused = run_command(*QUICK, "--output", model.parent)
    assert (refused.returncode, model.read_text()) == (1, "precious")
    assert "--force" in refused.stderr
    assert run_command(*QUICK, "--output", model.parent, "--force").returncode == 0
    assert hornbook.load(model).target == "species"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((PENGUINS, "--target", "specis"), "Did you mean 'species'?"),
        (("absent.csv", "--target", "y"), "absent.csv"),
        ((PENGUINS, "--target", "species", "--output", PENGUINS), "takes a folder"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(arguments, cause):
    done = run_command("compare", *arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert cause in done.stderr
    assert not list(Path().iterdir())


def test_many_warnings_still_fit_one_screen():
    frame = pd.read_csv(PENGUINS)
    frame.assign(**{f"copy {n}": frame.species for n in range(6)}).to_csv("leaks.csv")
    done = run_command("compare", "leaks.csv", "--target", "species", "--no-report")
    assert fits_one_screen(done.stdout)
    assert "more warnings" in done.stdout


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_users_text_stays_text_in_the_terminal_and_the_browser(task, tmp_path):
    random = default_rng(0)
    frame = pd.DataFrame(random.normal(size=(150, 6)), columns=AWKWARD)
    frame["kind\x1b[2J"] = random.choice(AWKWARD, 150)
    amount = frame[AWKWARD].sum(axis=1)
    target = np.array(AWKWARD)[np.digitize(amount, [-2, -1, 0, 1, 2])]
    frame["[bold]<i>"] = target if task == "classification" else amount
    frame.assign(**{"[blink]\x1b[5m": 1}).to_csv("awkward.csv", index=False)
    options = "--target", "[bold]<i>", "--output", "out", "--show-rows"
    done = run_command("compare", "awkward.csv", *options)
    assert "[bold]<i>" in done.stdout
    assert "[blink]" in done.stdout + done.stderr
    assert "\x1b" not in done.stdout + done.stderr

    page = open_in_browser(Path("out/report.html"), tmp_path / "profile")
    assert "<title>Predicting [bold]&lt;i&gt; in awkward.csv</title>" in page
    assert not re.search(r"<script>[^\"]*</script>\s*</|<i>[^\"]*<|(src|href)=\"(?!data:)", page)
    cells = {html.unescape(cell) for cell in re.findall(r"<td>([^<]*)</td>", page)}
    assert set(AWKWARD) <= cells
    assert set(AWKWARD[1:]) <= text_in_figures(page)
    assert page.count('<details class="card">') == (7 if task == "classification" else 4)


def test_the_report_holds_rows_only_if_asked_and_its_code_repeats_the_run():
    frame = pd.read_csv(PENGUINS)
    frame.to_csv("birds.csv", index=False)
    options = "compare", "birds.csv", "--target", "sex", "--learners", "tree", "--seed", 3
    run_command(*options, "--output", "plain")
    run_command(*options, "--output", "asked", "--show-rows")
    plain, asked = (Path(name, "report.html").read_text("utf-8") for name in ("plain", "asked"))
    assert "worst-predicted rows" in asked
    assert "worst-predicted rows" not in plain
    names = {}
    exec(html.unescape(re.search("<pre>(.*)</pre>", plain, re.DOTALL)[1]), names)
    saved = json.loads(Path("plain/results.json").read_text())
    assert names["result"]["tree"].score == saved["learners"][0]["score"]


@pytest.mark.parametrize("columns", ["80", "180"])
def test_learners_prints_two_tables_of_profiles(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", columns)
    classifiers, regressors = run_command("learners").stdout.split("Regressors")
    assert all(name in classifiers for name in ("GaussianNB", "SVC", "AdaBoost", "generative"))
    assert all(name in regressors for name in ("Ridge", "NadarayaWatson", "KNeighborsRegressor"))


@pytest.mark.parametrize("command", [(), ("compare",), ("predict",), ("cluster",), ("sequence",)])
def test_help_imports_nothing_heavy(command):
    done = run_python("-X", "importtime", "-m", "hornbook", *command, "--help")
    assert done.stdout.startswith("Usage: hornbook")
    assert not re.search(r"\| +(numpy|numba|sklearn|scipy|duckdb|matplotlib)\n", done.stderr)


def test_a_suspicious_run_ends_with_the_command_that_puts_it_right():
    frame = pd.read_csv(PENGUINS)
    frame.assign(**{"the answer": frame.species}).to_csv("leak.csv")
    done = run_command("compare", "leak.csv", *QUICK[2:], "--output", "out")
    assert "'unnamed 1' (row number); --keep COLUMN" in done.stdout
    assert run_command(*shlex.split(done.stdout.splitlines()[-1])[1:]).returncode == 0
    assert json.loads(Path("out/results.json").read_text())["verdict"] == "clear_winner"


def test_the_next_command_reads_the_file_in_the_same_way():
    pd.read_csv(PENGUINS).to_csv("birds.csv", sep="~", index=False)
    done = run_command("compare", "birds.csv", *QUICK[2:], "--separator", "~")
    assert "Accuracy" in run_command(*shlex.split(done.stdout.splitlines()[-1])[1:]).stderr


@pytest.mark.parametrize(
    ("step", "saved"),
    [
        ("hornbook.LogisticRegression.fit", set()),
        ("hornbook.report.comparison_page.cards", {"model.hornbook", "results.json"}),
    ],
)
def test_ctrl_c_after_the_tuning_still_shows_the_results(step, saved):
    with mock.patch(step, side_effect=KeyboardInterrupt):
        done = run_command(*QUICK[:-1], "--output", "out")
    assert (done.returncode, {path.name for path in Path().glob("out/*")}) == (130, saved)
    assert "Use logistic regression" in done.stdout


def test_a_narrow_terminal_gets_the_scores_unbroken(monkeypatch, capsys):
    result = hornbook.compare(PENGUINS, "species", learners="logistic,naive_bayes")
    monkeypatch.setenv("COLUMNS", "44")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_comparison(result)
    text = re.sub(r"\x1b\[\d+m", "", capsys.readouterr().out)
    assert max(map(len, text.splitlines())) <= 44
    assert re.search(r"baseline +0.442 +0.55\d ± 0.0\d\d$", text, re.MULTILINE)
