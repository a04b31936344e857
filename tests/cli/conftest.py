import pytest

from cli_support import Folder


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """No test can reach the real default folder."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("KVSTOW_DIR", raising=False)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "my caché 缓存 'x' %s")


@pytest.fixture
def other(tmp_path):
    return Folder(tmp_path / "другая папка" / "مخزن")
