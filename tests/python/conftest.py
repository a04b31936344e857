"""Fixtures that the Python tests share."""

import pytest

import kvstow


@pytest.fixture
def store():
    with kvstow.Store(ram="256MiB", memory_floor=0) as opened:
        yield opened
