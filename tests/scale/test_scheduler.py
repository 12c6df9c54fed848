import json
import socket
import time
import warnings
from contextlib import ExitStack

import pytest

from hornbook import InputError, compare
from hornbook._runtime.threads import Stopped, stopping_when
from hornbook.analysis.comparison import scheduler
from hornbook.analysis.comparison.workshop import Workshop
from tests.scale.cluster import local_cluster, losing_a_worker
from tests.support import PENGUINS, run_command

LEARNERS = "naive_bayes,logistic"


def timeless(plain):
    return {**plain, "learners": [{**one, "seconds": 0} for one in plain["learners"]]}


def compared(**options):
    return timeless(compare(PENGUINS, "species", learners=LEARNERS, **options).to_dict())


@pytest.fixture
def address(cluster):
    return cluster.scheduler_address


def test_the_command_gives_the_local_result_and_sends_the_table_once(
    address, tmp_path, monkeypatch
):
    expected, sent, reduce = compared(), [], Workshop.__reduce__
    monkeypatch.setattr(Workshop, "__reduce__", lambda self: sent.append(self) or reduce(self))
    done = run_command(
        *("compare", PENGUINS, "--target", "species", "--learners", LEARNERS),
        *("--scheduler", address, "--output", tmp_path / "run", "--no-report", "--json"),
    )
    assert done.returncode == 0, done.stderr
    expected["output"] = str(tmp_path / "run")
    assert timeless(json.loads(done.stdout)) == json.loads(json.dumps(expected))
    assert len(sent) == 1


def test_a_worker_killed_during_a_comparison_changes_nothing(client, address, tmp_path):
    with losing_a_worker(client, "work", 3, tmp_path):
        assert compared(scheduler=address) == compared()


def test_an_unreachable_scheduler_is_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "_SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*reserved.getsockname())
        done = run_command(
            *("compare", PENGUINS, "--target", "species"),
            *("--scheduler", address, "--output", tmp_path / "run"),
        )
    assert done.returncode != 0
    assert f"Cannot reach a Dask scheduler at {address!r}" in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "run").exists()


def test_a_scheduler_without_workers_is_named(monkeypatch):
    monkeypatch.setattr(scheduler, "_SECONDS_FOR_A_WORKER", 0.2)
    with local_cluster(0) as cluster, pytest.raises(InputError, match="has no workers"):
        compared(scheduler=cluster.scheduler_address)


def test_a_lost_scheduler_keeps_the_learners_that_finished():
    with ExitStack() as running:
        cluster = running.enter_context(local_cluster(1, processes=False, protocol="tcp"))

        def progress(step):
            if "2 of 2" in step:
                running.close()

        result = compared(scheduler=cluster.scheduler_address, progress=progress)
    errors = {one["name"]: one["error"] for one in result["learners"]}
    assert errors["naive_bayes"] is None
    assert "lost the Dask scheduler" in errors["logistic"]


def complain(_, message):
    warnings.warn(message, stacklevel=1)
    return len(message)


def dawdle(_):
    time.sleep(0.5)


def test_warnings_come_back_from_the_workers(address):
    with scheduler.on_cluster(None, address) as spread, pytest.warns(UserWarning, match="slow"):
        assert spread(complain, [("slow",), ("slower",)]) == [4, 6]


def test_a_time_limit_stops_the_wait(address):
    with (
        scheduler.on_cluster(None, address) as spread,
        stopping_when(lambda: True),
        pytest.raises(Stopped),
    ):
        spread(dawdle, [()] * 100)
