import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Seeded and quick. A first example may wait for the compiler, so there is no deadline.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets, which is not part of the repository."""
    if "HORNBOOK_DATA" not in os.environ:
        pytest.skip("HORNBOOK_DATA is not set")
    return Path(os.environ["HORNBOOK_DATA"])


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    """A shell starts background jobs with the signal ignored, and Python keeps it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
