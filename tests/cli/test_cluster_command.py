import json

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

from hornbook.analysis import clustering
from hornbook.cluster._linkage import solve
from tests.support import PENGUINS, open_in_browser, run_command

SIZES = [60, 40, 20]
GROUPS = np.repeat([2, 1, 3], [40, 60, 20])


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shoppers():
    """Three groups that only scaling reveals: income has the large numbers and no part in them."""
    random = default_rng(0)
    frame = pd.DataFrame(
        {
            "id": range(120),
            "age": 20 * GROUPS + random.normal(size=120),
            "visits": 0.5 * (GROUPS == 2) + random.normal(0, 0.03, 120),
            "height": 1.5 + 0.2 * (GROUPS == 1) + random.normal(0, 0.01, 120),
            "joined": pd.Timestamp("2020") + pd.to_timedelta(900 * GROUPS + np.arange(120), "D"),
            "town": np.array(["", "Ayr", "Ely", "Rye"])[GROUPS],
            "income": random.uniform(2e4, 9e4, 120),
        }
    )
    frame.to_csv("shoppers.csv", index=False)
    return frame


def results(*arguments):
    done = run_command("cluster", *arguments, "--json", "--no-report", "--max-k", 6)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout, parse_constant=pytest.fail)


@pytest.mark.parametrize("method", clustering.TITLES)
def test_each_method_finds_the_groups_and_its_model_repeats_them(shoppers, method):
    found = results("shoppers.csv", "--method", method, "--output", "out")
    assert (found["k"], [cluster["size"] for cluster in found["clusters"]]) == (3, SIZES)
    assert found["runner_up"] not in (3, None)
    rows = pd.read_csv("out/clusters.csv")
    assert list(rows) == [*shoppers, "cluster"]
    assert rows["cluster"].tolist() == GROUPS.tolist()
    run_command("predict", "out/model.hornbook", "shoppers.csv", "--output", "again.csv")
    assert pd.read_csv("again.csv")["prediction"].tolist() == GROUPS.tolist()


@pytest.mark.parametrize(("method", "centre"), [("kmeans", "mean"), ("kmedians", "median")])
def test_profiles_are_in_the_original_units(shoppers, method, centre):
    shoppers.loc[50, "income"] = np.nan
    shoppers.to_csv("shoppers.csv", index=False)
    found = results("shoppers.csv", "--method", method)
    largest, profile = shoppers[GROUPS == 1], found["clusters"][0]["profile"]
    assert profile["income"] == pytest.approx(largest["income"].agg(centre))
    assert profile["joined"] == str(largest["joined"].agg(centre).date())
    assert profile["town"] == "Ayr"
    assert list(profile)[-1] == "income"
    variation = found["variation"]
    assert variation["total"] == pytest.approx(variation["within"] + variation["between"])


def test_the_text_says_what_was_done_and_fits_the_terminal(shoppers):
    text = run_command("cluster", "shoppers.csv", "--no-report", "--drop", "height").stdout
    for words in ("Scaled 4 columns", "Left out 'id'", "3 clusters fit best", "Ayr 100%"):
        assert words in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 80
    assert text.splitlines()[-1].startswith("  hornbook predict hornbook-shoppers-1")


def test_a_column_that_would_be_left_out_can_be_kept(shoppers):
    assert "id" not in results("shoppers.csv")["clusters"][0]["profile"]
    assert "id" in results("shoppers.csv", "--keep", "id")["clusters"][0]["profile"]


def test_a_k_that_is_asked_for_stands_beside_the_evidence(shoppers):
    found = results("shoppers.csv", "--k", 9)
    assert (found["k"], len(found["clusters"]), found["suggested_k"]) == (9, 9, 3)


def test_unscaled_columns_hide_the_groups(shoppers):
    assert results("shoppers.csv", "--no-scale")["k"] == 1


@pytest.mark.parametrize("method", ["kmeans", "single"])
def test_noise_has_no_clear_clusters(method, tmp_path):
    pd.DataFrame(default_rng(0).uniform(size=(200, 2)), columns=["a", "b"]).to_csv("noise.csv")
    done = run_command("cluster", "noise.csv", "--method", method, "--output", "out")
    assert "No clear clusters" in done.stdout
    assert "No clear clusters" in (tmp_path / "out/report.html").read_text("utf-8")


def test_single_linkage_chooses_by_its_own_tree():
    angles, radii = np.linspace(0, 2 * np.pi, 200), 1 + 3 * (np.arange(200) % 2)
    rings = pd.DataFrame({"x": radii * np.cos(angles), "y": radii * np.sin(angles)})
    rings.to_csv("rings.csv", index=False)
    found = results("rings.csv", "--method", "single")
    assert [cluster["size"] for cluster in found["clusters"]] == [100, 100]


def test_sampling_is_stated_and_every_row_is_labelled(monkeypatch):
    monkeypatch.setattr(clustering, "_MOST_SCANNED_CELLS", 5e6)
    X = default_rng(0).normal(size=(6000, 5)) + 9 * (np.arange(6000) % 3 == 0)[:, None]
    pd.DataFrame(X, columns=list("abcde")).to_csv("long.csv", index=False)
    found = results("long.csv", "--method", "ward")
    assert [cluster["size"] for cluster in found["clusters"]] == [4000, 2000]
    assert "sample of 5,000 rows" in found["notes"][-1]
    assert "1,000 sampled rows" in found["notes"][-2]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,2\n3,5\n", ["--k", 3], "2 rows: too few for 3 clusters"),
        ("a,b\n1,2\n1,2\n3,5\n3,5\n", ["--k", 3], "2 distinct rows"),
        ("a,b\n1,2\n1,2\n", [], "No column is left"),
        ("size,b\n1,2\n3,5\n", ["--drop", "sise"], "Did you mean 'size'"),
        ("a,b\n1e200,2\n-1e200,5\n3,4\n", ["--no-scale"], "too large"),
    ],
)
def test_what_cannot_be_done_gets_one_line_and_no_folder(tmp_path, text, options, message):
    (tmp_path / "small.csv").write_text(text)
    done = run_command("cluster", "small.csv", *options)
    assert done.returncode == 1
    assert message in done.stderr.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["small.csv"]


def test_a_linkage_that_will_not_fit_is_refused_before_any_other_work(shoppers, monkeypatch):
    monkeypatch.setattr(solve, "_memory_limit", lambda: 1000)
    done = run_command("cluster", "shoppers.csv", "--method", "average")
    assert done.returncode == 1
    assert "Ward" in done.stderr
    assert "evidence" not in done.stderr


def test_nothing_is_overwritten_by_accident(shoppers):
    results("shoppers.csv", "--output", "out")
    assert "--force" in run_command("cluster", "shoppers.csv", "--output", "out").stderr
    assert results("shoppers.csv", "--output", "out", "--force", "--k", 2)["k"] == 2
    done = run_command("cluster", "out/clusters.csv", "--output", "out", "--force")
    assert "overwritten by its own result" in done.stderr


def test_the_report_opens_and_odd_text_stays_text(tmp_path):
    names = {"species": "<script>", "island": "$x^$ [red]"}
    frame = pd.read_csv(PENGUINS).rename(columns=names).replace({"Gentoo": "=1+1"})
    frame.to_csv("odd.csv", index=False)
    done = run_command("cluster", "odd.csv", "--output", "out")
    assert "=1+1 100%" in done.stdout
    assert "'=1+1" in (tmp_path / "out/clusters.csv").read_text("utf-8")
    page = open_in_browser(tmp_path / "out/report.html", tmp_path / "browser")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert page.count("<img") == 8


@pytest.mark.parametrize("method", ["kmeans", "single"])
def test_copies_of_three_rows_are_three_clusters_and_a_tick_counts_among_all(tmp_path, method):
    (tmp_path / "copies.csv").write_text("paid,kind\n" + "x,p\n,q\n,r\n" * 10)
    text = run_command("cluster", "copies.csv", "--method", method, "--no-report").stdout
    assert "3 clusters fit best" in text
    assert "--max-k" not in text
    assert "x 33%" in text


def test_the_next_command_reads_the_same_sheet(shoppers):
    with pd.ExcelWriter("book.xlsx") as book:
        shoppers.add_prefix("old ").to_excel(book, sheet_name="old", index=False)
        shoppers.to_excel(book, sheet_name="new", index=False)
    done = run_command("cluster", "book.xlsx", "--sheet", "new", "--no-report")
    _, *command = done.stdout.splitlines()[-1].split()
    assert run_command(*command).stdout.startswith("id,age,")
