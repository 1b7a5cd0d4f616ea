import pytest

from tests.ways_in import Uploader, Watcher


@pytest.fixture
def watcher(lab, monkeypatch):
    return Watcher(lab, monkeypatch)


@pytest.fixture
def uploader(lab):
    return Uploader(lab)
