import dask
import pytest

from tests.scale.cluster import local_cluster


@pytest.fixture(scope="session")
def cluster():
    with local_cluster() as running:
        yield running


@pytest.fixture
def client(cluster):
    with cluster.get_client() as connected:
        yield connected


@pytest.fixture
def in_this_process():
    with dask.config.set(scheduler="threads"):
        yield
