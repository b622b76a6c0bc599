import pytest

from tests.dask.clusters import cluster_of


@pytest.fixture(scope="package")
def cluster_client():
    with cluster_of(4) as client:
        yield client


@pytest.fixture
def client(cluster_client):
    """The current client, of four workers that all tests of this folder share."""
    cluster_client.wait_for_workers(4, timeout=60)
    with cluster_client.as_current():
        yield cluster_client
