"""The installed tree."""

import pytest

from outside import BUILD, run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """It is moved after the install, so every test also shows that it is relocatable."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first place")
    return (folder / "first place").rename(folder / "moved")
