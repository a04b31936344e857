"""Every test here has `bucket`, so that none can reach a store other than the local one."""

import pytest

from bucket import bucket, proxy, weed  # noqa: F401
from s3_table import Table


@pytest.fixture(autouse=True)
def only_loopback(bucket):  # noqa: F811
    pass


@pytest.fixture
def open_table(bucket):  # noqa: F811
    tables = []

    def opened(url=bucket.url, **options):
        tables.append(Table(url, **options))
        return tables[-1]

    yield opened
    for each in tables:
        each.close()


@pytest.fixture
def direct(open_table):
    return open_table()


@pytest.fixture
def table(proxy, open_table):  # noqa: F811
    """Goes through the proxy."""
    return open_table()
