import csv
import gzip
import json
import unicodedata

import numpy as np
import pytest

import hornbook
from hornbook.analysis.sequences import Notation, read_sequences, score_sequences, study_sequences
from hornbook.analysis.sequences.reading import MOST_SYMBOLS
from hornbook.analysis.sequences.study import check_size
from hornbook.errors import InputError
from hornbook.modelfile import SequenceModel
from hornbook.sequence import bits_per_symbol
from tests.support import run_command

WORDS = ["banana", "bandana", "cabana", "canal"] * 15
LINES = "\n".join(WORDS) + "\n"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(content, name="in.txt"):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def results(content, *options, name="in.txt"):
    run = run_command("sequence", written(content, name), "--json", "--no-report", *options)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def test_the_whole_job(tmp_path):
    run = run_command("sequence", written(LINES + "nnbcd\n"), "--output", "out")
    assert run.returncode == 0
    assert "after 'a'" in run.stdout
    assert run.stdout.split("Most surprising")[1].splitlines()[2].split()[:2] == ["61", "nnbcd"]
    assert max(map(len, run.stdout.splitlines())) <= 80
    assert "data:image/svg+xml" in (tmp_path / "out" / "report.html").read_text("utf-8")

    new = written("banal\n\nzebra\n", "new.txt")
    run = run_command("predict", "out/model.hornbook", new, "--output", "scores.csv")
    assert "Not seen in training: 3 symbols" in run.stdout + run.stderr
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text("utf-8").splitlines()))
    assert [(row["line"], row["sequence"], row["unseen"]) for row in rows] == [
        ("1", "banal", "0"),
        ("3", "zebra", "3"),
    ]
    expected = bits_per_symbol(hornbook.load("out/model.hornbook").estimator, ["banal", "zebra"])
    assert [float(row["bits_per_symbol"]) for row in rows] == pytest.approx(expected, rel=1e-5)


def test_outputs_are_not_overwritten_unless_forced():
    first = results(LINES, "--output", "out")
    assert "--force" in run_command("sequence", "in.txt", "--output", "out").stderr
    assert results(LINES, "--output", "out", "--force", "--jobs", 1) == first


def test_noise_has_no_rules_and_costs_its_entropy():
    bases = "".join(np.random.default_rng(0).choice(list("ACGT"), 20_000))
    found = results(f">one\n{bases}\n")
    assert (found["rules"], found["surprising"]) == ([], [])
    assert found["bits_per_symbol"] == pytest.approx(2, abs=0.002)
    assert min(found["markov_bits_per_symbol"]) == pytest.approx(2, abs=0.002)
    assert "no rules" in run_command("sequence", "in.txt").stdout


def test_groups_are_learnt_and_kept_for_new_files():
    found = results(LINES, "--group", "vowel=AEIOU", "--rest", "consonant", "--ignore-case")
    assert "after 'vowel' comes 'consonant' (100.0% of 120)" in [
        rule["text"] for rule in found["rules"]
    ]
    model = hornbook.load(f"{found['output']}/model.hornbook")
    columns = score_sequences(model, written("banana\nTOMATO\n")).columns
    assert columns["unseen"] == [0, 0]
    assert len(set(columns["bits_per_symbol"])) == 1


CAFE = "café\nthé glacé\nà côté de l'été\n"
SPELLINGS = {
    "windows": CAFE.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CAFE.replace("\n", "\r"),
    "utf-16": CAFE.encode("utf-16"),
    "decomposed": unicodedata.normalize("NFD", CAFE),
    "padded": "\n" + CAFE.replace("\n", " \t\n\n  "),
    "pasted": CAFE.replace(" ", "\N{NO-BREAK SPACE}"),
    "unended": CAFE.strip(),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_lines_as_people_save_them(content):
    assert read_sequences(written(content), Notation()).sequences == CAFE.splitlines()


def test_gzip_and_a_named_encoding():
    name = written(gzip.compress(CAFE.encode("cp1252")), "in.txt.gz")
    assert read_sequences(name, Notation(), encoding="cp1252").sequences == CAFE.splitlines()


def test_fasta_is_joined_and_in_capitals():
    corpus = read_sequences(written(";note\n>one 1\nACgt\n\nAC GT\n>none\n>two\nn\n"), Notation())
    assert corpus.sequences == ["ACGTACGT", "", "N"]
    assert [record[:2] for record in corpus.records] == [(2, "one 1"), (6, "none"), (7, "two")]


@pytest.mark.parametrize(
    ("content", "separator"), [("log  in\tout\n", None), ('sep=,\nlog , "in",out,,\n,,,\n', ",")]
)
def test_tokens(content, separator):
    corpus = read_sequences(written(content), Notation(tokens=True, separator=separator))
    assert list(filter(None, corpus.sequences)) == [["log", "in", "out"]]


def test_users_text_stays_text(tmp_path):
    line = "<script> [red] $x$ =1+1 \x1b[2J\n"
    run = run_command("sequence", written(line * 20 + "[red] $x$"), "--tokens", "--output", "out")
    assert "after '[red]'" in run.stdout
    assert "\x1b" not in run.stdout
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


@pytest.mark.parametrize(
    ("content", "name", "options", "message"),
    [
        ("\n \n", "in.txt", [], "no sequences"),
        ("abc", "in.txt", [], "takes 10 symbols"),
        ("a" * 20, "in.txt", [], "Every symbol is 'a'"),
        ("@read\nACGT\n+\nIIII\n", "in.txt", [], "FASTQ"),
        ("sequence,label\nACGT,n\n", "in.csv", [], "looks like a table"),
        ("title\n>one\nACGT\n", "in.fasta", [], "Line 1 comes before any FASTA header"),
        (">one\nACGT>two\nACGT\n", "in.txt", [], "Line 2 has a FASTA header"),
        ('a,b\n"c,d\n', "in.txt", ["--separator", ","], "Line 2 cannot be split"),
        ("a;b\nc;d\n", "in.txt", ["--separator", ","], "use --separator ';'"),
        (LINES, "in.txt", ["--separator", "::"], "one character"),
        (LINES, "in.txt", ["--group", "aeiou"], "NAME=SYMBOLS"),
        (LINES, "in.txt", ["--group", "V=ay", "--group", "C=by"], "'y' is in two groups"),
        (LINES, "in.txt", ["--rest", "C"], "goes with --group"),
        (LINES, "in.txt", ["--depth", "65"], "up to 64"),
        ("ab" * 2_000_000, "in.txt", ["--depth", "64"], "too many"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_gets_one_line_and_leaves_nothing(content, name, options, message, tmp_path):
    run = run_command("sequence", written(content, name), *options)
    assert (run.returncode, len(run.stderr.splitlines())) == (1, 1)
    assert message in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("reading", [{"colour": 1}, {"groups": {"a": 1}}, {"separator": 5}])
def test_a_damaged_notation_is_refused(reading):
    tree = study_sequences(read_sequences(written(LINES), Notation())).model.estimator
    with pytest.raises(InputError, match="not a model that"):
        score_sequences(SequenceModel(tree, reading), "in.txt")


def test_too_many_symbols_are_refused_at_any_depth():
    check_size(MOST_SYMBOLS, depth=6)
    with pytest.raises(InputError, match="the limit is 40,000,000"):
        check_size(MOST_SYMBOLS + 1, depth=1)
